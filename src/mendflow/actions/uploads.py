"""A file among an action's parameters, and what it is sent as."""

import mimetypes
import re
from typing import Annotated

from mendflow.actions.failures import unfit
from mendflow.actions.parameters import Fields, about
from mendflow.base.files import file_bytes

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?: *;[ -~]*)?", re.ASCII)


class File(Fields):
    """A file, as a function's `bytes` or a binary reply gives it."""

    base64: Annotated[str, about("Its bytes.")]
    filename: Annotated[str | None, about("Its name.")] = None
    content_type: Annotated[str | None, about("Its media type. Default: by its name.")] = None

    def read(self, place: str) -> tuple[bytes, str]:
        """Its bytes and its media type. `place` names the parameter in an error."""
        try:
            data = file_bytes({"base64": self.base64})
        except ValueError as error:
            raise unfit(f"`{place}`: {error}") from None
        if not self.content_type:
            guessed, compression = mimetypes.guess_type(f"file-{self.filename}")  # it would read `data:` as a URL
            return data, guessed if guessed and not compression else "application/octet-stream"
        if not _MEDIA_TYPE.fullmatch(self.content_type.strip()):
            raise unfit(f"`{place}`: the content_type {self.content_type[:200]!r} is not a media type")
        return data, self.content_type.strip()
