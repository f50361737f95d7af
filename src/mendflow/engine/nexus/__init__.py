"""Nexus operations: those that steps call, those that workflows offer, and outgoing callbacks and cancels."""

CHANNEL = "nexus "  # the prefix of the outbox channels for callbacks and cancels
KEY = "nexus "  # the prefix of the key of a run that is an operation
