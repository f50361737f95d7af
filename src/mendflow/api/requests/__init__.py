"""What operations take, as Python keywords and as the JSON bodies of routes."""

from importlib import import_module
from typing import TYPE_CHECKING

from mendflow.api.requests.base import *
from mendflow.api.requests.incidents import *
from mendflow.api.requests.listings import *

if TYPE_CHECKING:
    from mendflow.api.requests.server import *
else:

    def __getattr__(name: str) -> object:
        """Loads the server's other bodies on first use, so that commands start without them."""
        globals()[name] = getattr(import_module("mendflow.api.requests.server"), name)
        return globals()[name]
