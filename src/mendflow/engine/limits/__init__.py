"""What may hold work back: admission, turns under concurrency limits, pauses, and the hosts that are called."""
