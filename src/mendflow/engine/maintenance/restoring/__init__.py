"""A restored store does not know what happened after its backup, so its work waits for a person."""
