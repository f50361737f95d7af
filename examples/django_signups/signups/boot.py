"""What mendflow.yaml names. Mendflow imports this module first, so the others can import models."""

import os
from contextlib import contextmanager

import django
from django.db import close_old_connections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "signups.settings")
django.setup()


@contextmanager
def loaded():
    yield


@contextmanager
def fresh_connection():
    """As Django does around each request."""
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()
