"""Incidents, their groups, and the error workflows that hear of them."""
