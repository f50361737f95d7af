"""Runs, error workflows, incidents and redrive, behind one `Engine`."""

from mendflow.engine.engine import Engine

__all__ = ["Engine"]
