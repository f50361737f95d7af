"""Replies that a file leaves unparsed. `http` would decode them, so it matters how later steps read them."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Unparsed:
    """The reply of one `http` step."""

    source: str  # the module or task that asks for it
    step: str
    parameters: dict[str, Any]
    reads: int = 0
    uploads: int = 0  # the reads that only send it on

    def settle(self) -> str | None:
        """Keeps the bytes of a reply that is only sent on, or else says what may differ."""
        if self.reads > self.uploads:
            return (
                f"the reply of `{self.step}` is decoded if it is text, and JSON is written out again, so its spacing "
                "may differ; for the exact bytes, give that step `charset: binary` and read its `body` as a file"
            )
        if self.uploads:
            self.parameters["charset"] = "binary"
        return None
