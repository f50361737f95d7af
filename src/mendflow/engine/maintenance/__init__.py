"""Maintenance of the store: its secrets, retention and backups."""
