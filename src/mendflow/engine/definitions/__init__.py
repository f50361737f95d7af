"""A project's definitions in an open engine: checking them, their versions, and its releases."""
