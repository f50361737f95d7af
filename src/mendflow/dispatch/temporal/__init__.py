"""Dispatch on many machines. Temporal picks the worker and keeps the timers; the store is the source of truth.

`dispatcher` and `outbox` work on the store. `link`, `workflow` and `checks` talk to Temporal, and are imported only
when they are needed, because its SDK is slow to load.
"""
