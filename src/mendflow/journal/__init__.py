"""A run's journal: the addresses of its records, the records, and their stored form."""
