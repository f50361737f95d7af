"""What every other part builds on: JSON values, ids, errors, files and a step's context."""
