"""The processes of `serve` and `worker`: one supervisor, and the workers that it starts and replaces."""
