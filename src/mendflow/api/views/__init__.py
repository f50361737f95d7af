"""The replies of operations, in Python and as JSON. Secrets are masked."""

from importlib import import_module
from typing import TYPE_CHECKING

from mendflow.api.views.operations import *
from mendflow.api.views.runs import *

if TYPE_CHECKING:
    from mendflow.api.views.server import *
else:

    def __getattr__(name: str) -> object:
        """Loads the server's replies on first use, so that commands start without them."""
        globals()[name] = getattr(import_module("mendflow.api.views.server"), name)
        return globals()[name]
