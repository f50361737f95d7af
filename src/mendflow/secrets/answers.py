"""Masking for the answer to whoever started a run, who works with it as data."""

from collections.abc import Collection

from mendflow.base.json_forms import SECRET
from mendflow.base.values import Json, encode
from mendflow.secrets.masking import Masker
from mendflow.secrets.words import is_short


class AnswerMasker(Masker):
    """Hides these secrets and these headers, each a name in lower case and a value, but nothing for its key's name."""

    def __init__(self, secrets: Collection[str], headers: Collection[tuple[str, str]]) -> None:
        self._headers = headers
        self._verbatim = {value for _, value in headers if not is_short(value)}.difference(secrets)
        super().__init__([*secrets, *self._verbatim])

    def mask_text(self, text: str) -> str:
        """A function's `SecretStr` keeps its mark when it is written into a text."""
        return super().mask_text(text) if SECRET in text else self.hide_secrets(text)

    def _spellings(self, secret: str) -> set[bytes]:
        """A loop may get a cookie for each of its items, too many to look for in every encoding."""
        if secret not in self._verbatim:
            return super()._spellings(secret)
        return {secret.encode(), once := encode(secret)[1:-1], encode(once.decode())[1:-1]}

    def _is_credential(self, key: str, value: Json, in_auth: bool) -> bool:
        return key == SECRET or (isinstance(value, str) and (key.lower(), value) in self._headers)
