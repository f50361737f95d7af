"""Incidents, their groups, and the error workflows that they start."""
