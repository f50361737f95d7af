"""The tables behind the `datastore` action, and their indexes."""
