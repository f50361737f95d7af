"""Looking at an engine: live events, metrics, traces, health."""
