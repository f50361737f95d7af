"""Finds and hides a set of secrets, and every credential that is known by its place."""

from collections.abc import Collection, Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from mendflow.base.values import Json, decode, encode
from mendflow.secrets.credentials import (
    AUTH_FIELDS,
    HINTS,
    MASK,
    PASSWORD_IN_JSON,
    hide_credentials,
    is_credential_header,
)
from mendflow.secrets.spellings import inside_base64, spellings
from mendflow.secrets.words import is_short, stands_alone

_AT = ord("@")
_WINDOW = 1 << 18  # searched at a time, as the search lists every match
_MOST_DECODED = 1_000_000  # larger JSON counts as sensitive on a hint alone; its value could take 30 times the memory
_MOST_FOR_A_TABLE = 20_000  # bytes of patterns; beyond that the faster automaton takes too much memory


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        patterns: list[bytes] = []
        self._spelled: list[tuple[str, bool]] = []  # for each pattern: its secret, and whether it must stand alone
        for secret in secrets:
            forms = self._spellings(secret)
            anywhere = inside_base64(secret) if is_short(secret) else forms
            patterns += forms
            self._spelled += [(secret, form not in anywhere) for form in forms]
        self._secrets = _automaton(patterns, MatchKind.Standard) if patterns else None
        self._suspects = _automaton({*HINTS, *(pattern.lower() for pattern in patterns)})
        self._hints = _automaton(set(HINTS))
        self._overlap = max(map(len, (*patterns, *HINTS)))

    def sensitive(self, data: bytes) -> bool:
        """Whether this JSON holds anything that `mask` would hide or, if it is very large, may do so."""
        has_login = _AT in data and _has_login(data)
        if not has_login and len(data) < _WINDOW and not self._suspects.find_matches_as_indexes(data.lower()):
            return False
        if any(self._matches(data)):
            return True
        if not (has_login or self._has_hint(data)):
            return False
        if len(data) > _MOST_DECODED:
            return True
        try:
            value = decode(data)
            return bool(self._walk(value) != value)
        except (ValueError, RecursionError):
            return True

    def found(self, data: bytes) -> set[str]:
        """The secrets that this JSON holds."""
        return {secret for secret, _, _ in self._matches(data)}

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
        return self.mask(value) if self._secrets and any(self._matches(encode(value))) else value

    def mask_text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        if _AT not in data and len(data) < _WINDOW and not self._suspects.find_matches_as_indexes(data.lower()):
            return text
        return hide_credentials(self.hide_secrets(text))

    def hide_cut_secret(self, text: str, source: bytes) -> str:
        """Masks the start of a secret at the end of a text that was cut short. `source` is the JSON that it came from.

        Only the secrets in `source` count, or anybody could guess one letter by letter from what gets masked.
        """
        data = text.encode(errors="surrogatepass")
        forms = [form for secret in self.found(source) for form in self._spellings(secret)]
        start = next((at for at in range(len(data)) if any(form.startswith(data[at:]) for form in forms)), None)
        return text if start is None else data[:start].decode(errors="surrogatepass") + MASK

    def hide_secrets(self, text: str) -> str:
        """Masks the secrets alone, and nothing for its place."""
        if self._secrets is None:
            return text
        data = text.encode(errors="surrogatepass")
        if not (spans := sorted(match[1:] for match in self._matches(data))):
            return text
        kept, position = [], 0
        for start, end in spans:
            if start >= position:
                kept.append(data[position:start])
            position = max(position, end)
        return MASK.encode().join([*kept, data[position:]]).decode(errors="surrogatepass")

    def _spellings(self, secret: str) -> set[bytes]:
        return spellings(secret)

    def _is_credential(self, key: str, value: Json, in_auth: bool) -> bool:
        return is_credential_header(key) or (in_auth and key in AUTH_FIELDS)

    def _matches(self, data: bytes) -> Iterator[tuple[str, int, int]]:
        """Each secret with its start and end. One that lies where two windows meet comes twice."""
        if self._secrets is None:
            return
        for offset in range(0, len(data), _WINDOW):
            window = data[offset : offset + _WINDOW + self._overlap]
            for index, start, end in self._secrets.find_matches_as_indexes(window, overlapping=True):
                secret, as_word = self._spelled[index]
                if not as_word or stands_alone(data, offset + start, offset + end):
                    yield secret, offset + start, offset + end

    def _has_hint(self, data: bytes) -> bool:
        windows = (data[start : start + _WINDOW + self._overlap].lower() for start in range(0, len(data), _WINDOW))
        return any(map(self._hints.find_matches_as_indexes, windows))

    def _walk(self, value: Json, in_auth: bool = False, credential: bool = False) -> Json:
        if isinstance(value, dict):
            masked: dict[str, Json] = {}
            for key, part in value.items():
                name = self.mask_text(key)
                if name in masked:
                    name = f"{name} ({len(masked) + 1})"
                hidden = self._is_credential(key, part, in_auth)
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
        return value if self.hide_secrets(digits) is digits else MASK


def _has_login(data: bytes) -> bool:
    """Whether an address in this JSON has a password. A window ends at a quote, which no match spans."""
    start = 0
    while (end := data.find(b'"', start + _WINDOW)) > 0:
        if PASSWORD_IN_JSON.search(data, start, end):
            return True
        start = end
    return PASSWORD_IN_JSON.search(data, start) is not None


def _automaton(patterns: Collection[bytes], kind: MatchKind = MatchKind.LeftmostFirst) -> BytesAhoCorasick:
    """The leftmost kind gives no overlapping matches, and in return searches with the processor's vector unit."""
    small = sum(map(len, patterns)) < _MOST_FOR_A_TABLE
    return BytesAhoCorasick(patterns, kind, Implementation.DFA if small else Implementation.ContiguousNFA)
