"""The source of `secrets.NAME`."""

import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from mendflow.errors import Unavailable
from mendflow.secrets.cipher import ANOTHER_KEY, Cipher, new_key, stored_key
from mendflow.secrets.credentials import is_credential_header
from mendflow.secrets.masking import Masker
from mendflow.values import Json

PREFIX = "MENDFLOW_SECRET_"
OWN_CREDENTIALS = ("MENDFLOW_KEY", "MENDFLOW_TOKEN")
_SHORTEST_OWN = 16  # a trial token such as `test` would blank out ordinary words


class Vault:
    """Gives secrets by name, but cannot be listed, so that no expression can read them all."""

    def __init__(self, state_dir: Path | None, environ: Mapping[str, str] = os.environ) -> None:
        self._state_dir = state_dir
        self._environ = environ
        self._stored: dict[str, str] = {}
        self._cipher: Cipher | None = None
        self._expected: frozenset[bytes] = frozenset()
        self._lock = threading.Lock()
        own = [value for name in OWN_CREDENTIALS if len(value := environ.get(name, "")) >= _SHORTEST_OWN]
        self._values = frozenset([*own, *(value for name, value in environ.items() if name.startswith(PREFIX))])
        self._masker = Masker(self._values)

    def __getitem__(self, name: str) -> str:
        value = self._environ.get(PREFIX + name)
        if value is None:
            return self._stored[name]
        if value not in self._values:
            self._learn([value])
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._stored or f"{PREFIX}{name}" in self._environ

    def get(self, name: str) -> str | None:
        return self.__getitem__(name) if name in self else None

    def load(self, stored: Mapping[str, str]) -> None:
        """Replaces the stored secrets. Earlier values stay masked."""
        self._learn(stored.values())
        self._stored = dict(stored)

    def values(self) -> frozenset[str]:
        """Every value that is masked."""
        return self._values

    def sensitive(self, data: bytes) -> bool:
        """Whether this JSON holds a secret or a credential."""
        return self._masker.sensitive(data)

    def marks_a_secret(self, key: str) -> bool:
        """Whether what lies under this key can be a credential for that reason alone."""
        return key == "auth" or is_credential_header(key)

    def mask(self, value: Json) -> Json:
        """A copy with `***` for each secret and credential; the value itself if it holds none."""
        return self._masker.mask(value)

    def mask_text(self, text: str) -> str:
        return self._masker.mask_text(text)

    def expect(self, fingerprints: frozenset[bytes]) -> None:
        """Names the store's key. If it has one, no key is made, and no other is taken."""
        self._expected = fingerprints

    @property
    def is_unlocked(self) -> bool:
        """Whether the key has been needed yet."""
        return self._cipher is not None

    def fingerprint(self) -> bytes:
        """Of this process's key. Raises `Unavailable` if that is missing, or is not the expected one."""
        return self._checked(self._cipher or self._unlock(create=True)).fingerprint

    def encrypt(self, data: bytes) -> bytes:
        return (self._cipher or self._unlock(create=True)).encrypt(data)

    def decrypt(self, sealed: bytes) -> bytes:
        return (self._cipher or self._unlock(create=False)).decrypt(sealed)

    def _learn(self, values: Iterable[str]) -> None:
        with self._lock:
            known = self._values.union(values)
            if known != self._values:
                self._masker = Masker(known)
                self._values = known

    def _unlock(self, *, create: bool) -> Cipher:
        with self._lock:
            if self._cipher is None:
                key = self._environ.get("MENDFLOW_KEY", "").strip()
                if not key:
                    create = create and not self._expected
                    key = stored_key(self._state_dir / "key", create=create) if self._state_dir else new_key()
                self._cipher = self._checked(Cipher(key))
            return self._cipher

    def _checked(self, cipher: Cipher) -> Cipher:
        if self._expected and cipher.fingerprint not in self._expected:
            raise Unavailable(ANOTHER_KEY)
        return cipher
