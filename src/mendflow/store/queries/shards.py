"""A total that many runs change is the sum of several rows, so that processes need not wait for one row's lock."""

import os

# The row that this process adds to. Two processes that draw the same one still count correctly.
OWN = os.urandom(1)[0] % 16
