"""Bulk redrives that are stored, so that they go on without their caller and after a restart."""
