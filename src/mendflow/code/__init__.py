"""Workflows written as Python functions: their decorators, the calls that a body makes, and its replay."""
