"""Whose process this is. Mendflow sets up logging only in a process of its own, and leaves a host's as it is."""

is_ours = False  # the command and the child of an isolated attempt set it
