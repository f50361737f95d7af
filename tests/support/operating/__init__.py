"""The proof with a random operator: a `Site` to operate, an `Operator` who does, and the `verdict` on what is left."""
