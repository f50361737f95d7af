"""A run's life: starting it, advancing it, reaching it from outside, and its end."""
