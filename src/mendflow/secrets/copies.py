"""A credential header is masked for its name, so an expression that copies its value elsewhere makes that a secret."""

import re
from collections.abc import Iterable

from mendflow.base.values import Json, encode
from mendflow.secrets.credentials import is_credential_header
from mendflow.secrets.vault import PASSED_ON, Vault
from mendflow.secrets.words import is_short


def guard(vault: object, read: Iterable[Json], value: Json) -> None:
    """`read` are the values of the names that the expression reads, and `value` is what it gave."""
    maps = (each.get("headers") for each in read if isinstance(each, dict))
    headers = (pair for each in maps if isinstance(each, dict) for pair in each.items())
    texts = {text for name, text in headers if is_credential_header(name) and isinstance(text, str)}
    # The token is what follows `Bearer ` or a cookie's name.
    texts |= {re.split("[ =]", text.partition(";")[0], maxsplit=1)[-1] for text in texts}
    if texts and isinstance(vault, Vault):
        shown = encode(vault.mask(value))
        vault.learn({text: [PASSED_ON] for text in texts if not is_short(text) and encode(text)[1:-1] in shown})
