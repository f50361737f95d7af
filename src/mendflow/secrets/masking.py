"""Finds and hides a set of secrets, and every credential that is known by its place."""

from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from mendflow.secrets.credentials import (
    AUTH_FIELDS,
    HINTS,
    MASK,
    PASSWORD_IN_JSON,
    hide_credentials,
    is_credential_header,
)
from mendflow.secrets.spellings import spellings
from mendflow.values import Json, decode, encode

_AT = ord("@")
_WINDOW = 1 << 18  # searched at a time, as the search lists every match
_MOST_DECODED = 1_000_000  # larger JSON counts as sensitive on a hint alone; its value could take 30 times the memory
_MOST_FOR_A_TABLE = 20_000  # bytes of patterns; beyond that the faster automaton takes too much memory


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        patterns = {spelling for secret in secrets for spelling in spellings(secret)}
        self._secrets = _automaton(patterns, MatchKind.Standard) if patterns else None
        self._suspects = _automaton({*HINTS, *(pattern.lower() for pattern in patterns)})
        self._hints = _automaton(set(HINTS))
        self._overlap = max(map(len, (*patterns, *HINTS)))

    def sensitive(self, data: bytes) -> bool:
        """Whether this JSON holds anything that `mask` would hide or, if it is very large, may do so."""
        lowered = data.lower()
        has_login = _AT in data and PASSWORD_IN_JSON.search(data)
        if not has_login and len(data) < _WINDOW and not self._suspects.find_matches_as_indexes(lowered):
            return False
        if self._secrets is not None and self._occurs(self._secrets, data):
            return True
        if not (has_login or self._occurs(self._hints, lowered)):
            return False
        if len(data) > _MOST_DECODED:
            return True
        try:
            value = decode(data)
            return bool(self._walk(value) != value)
        except (ValueError, RecursionError):
            return True

    def mask(self, value: Json) -> Json:
        try:
            data = encode(value)
        except UnicodeEncodeError:
            return self._walk(value)
        if not self.sensitive(data):
            return value
        try:
            return self._walk(decode(data))
        except RecursionError:
            return MASK

    def without_secrets(self, value: Json) -> Json:
        """Masks only a value that holds one of the secrets themselves."""
        return self.mask(value) if self._secrets and self._occurs(self._secrets, encode(value)) else value

    def mask_text(self, text: str) -> str:
        return hide_credentials(self._hide_secrets(text))

    def _hide_secrets(self, text: str) -> str:
        if self._secrets is None:
            return text
        data = text.encode(errors="surrogatepass")
        matches = self._secrets.find_matches_as_indexes(data, overlapping=True)
        if not matches:
            return text
        kept, position = [], 0
        for start, end in sorted(match[1:] for match in matches):
            if start >= position:
                kept.append(data[position:start])
            position = max(position, end)
        return MASK.encode().join([*kept, data[position:]]).decode(errors="surrogatepass")

    def _occurs(self, automaton: BytesAhoCorasick, data: bytes) -> bool:
        windows = (data[start : start + _WINDOW + self._overlap] for start in range(0, len(data), _WINDOW))
        return any(map(automaton.find_matches_as_indexes, windows))

    def _walk(self, value: Json, in_auth: bool = False, credential: bool = False) -> Json:
        if isinstance(value, dict):
            masked: dict[str, Json] = {}
            for key, part in value.items():
                name = self.mask_text(key)
                if name in masked:
                    name = f"{name} ({len(masked) + 1})"
                hidden = is_credential_header(key) or (in_auth and key in AUTH_FIELDS)
                masked[name] = self._walk(part, in_auth or key == "auth", hidden)
            return masked
        if isinstance(value, list):
            return [self._walk(part, in_auth, credential) for part in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        if credential:
            return MASK
        if isinstance(value, str):
            return self.mask_text(value)
        digits = encode(value).decode()
        return value if self._hide_secrets(digits) is digits else MASK


def _automaton(patterns: set[bytes], kind: MatchKind = MatchKind.LeftmostFirst) -> BytesAhoCorasick:
    """The leftmost kind gives no overlapping matches, and in return searches with the processor's vector unit."""
    small = sum(map(len, patterns)) < _MOST_FOR_A_TABLE
    return BytesAhoCorasick(patterns, kind, Implementation.DFA if small else Implementation.ContiguousNFA)
