"""What the passing of time sets off: schedules, and incidents for what did not happen."""
