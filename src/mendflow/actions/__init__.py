"""What an `action` step calls: a built-in, or a Python function."""

from mendflow.actions.registry import Actions
from mendflow.actions.services import Executor, Services

__all__ = ["Actions", "Executor", "Services"]
