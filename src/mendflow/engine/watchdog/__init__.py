"""Opens a `stuck` incident for work that is due and does not move, whatever the cause, and resolves it when it does."""
