"""What may hold work back: admission, concurrency limits, pauses, and hosts' rate limits and circuit breakers."""
