"""The source of `secrets.NAME`."""

import os
import threading
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from mendflow.base.errors import Unavailable
from mendflow.base.values import Json
from mendflow.secrets.ambient import PREFIX, telltales
from mendflow.secrets.cipher import ANOTHER_KEY, Cipher, new_key, stored_key
from mendflow.secrets.credentials import is_credential_header
from mendflow.secrets.masking import Masker

OWN_CREDENTIALS = ("MENDFLOW_KEY", "MENDFLOW_TOKEN")
PASSED_ON = "(passed on)"  # in place of a name: the text of a `SecretStr` that a function took out and returned
MOST_PASSED_ON = 1000  # each run may have its own, so only the latest are searched for

SecretNames = dict[str, list[str]]  # the names of each secret value; none if no workflow can read it by name


class Vault:
    """Gives secrets by name, but cannot be listed, so that no expression can read them all."""

    def __init__(self, state_dir: Path | None, environ: Mapping[str, str] = os.environ) -> None:
        self._state_dir = state_dir
        self._environ = environ
        self._stored: dict[str, str] = {}
        self._cipher: Cipher | None = None
        self._expected: frozenset[bytes] = frozenset()
        self._lock = threading.Lock()
        self._former: SecretNames = {}
        self._names: SecretNames = {}
        self._values: frozenset[str] = frozenset()
        self._current: frozenset[str] = frozenset()
        self._masker = _masker_of(self._values)
        self.sensitive = self._masker.sensitive  # asked of every record that is stored
        self.load({})

    def __getitem__(self, name: str) -> str:
        value = self._environ.get(PREFIX + name)
        if value is None:
            return self._stored[name]
        if value not in self._current:
            self.load(self._stored)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._stored or f"{PREFIX}{name}" in self._environ

    def get(self, name: str) -> str | None:
        return self.__getitem__(name) if name in self else None

    def load(self, stored: Mapping[str, str]) -> None:
        """Replaces the stored secrets. Earlier values stay masked."""
        given = [(name.removeprefix(PREFIX), text) for name, text in self._environ.items() if name.startswith(PREFIX)]
        named = _by_value([*given, *stored.items()])
        self.learn(telltales(self._environ) | named)
        self._stored, self._current = dict(stored), frozenset(named)

    def load_former(self, former: Iterable[tuple[str, str]]) -> None:
        """Takes the names and values that stored secrets once had. They are masked in what is shown."""
        self._former = _by_value(former)

    def learn(self, secrets: SecretNames) -> None:
        """Masks these values too, from now on. A record that is written with one hides it for good."""
        if all(value in self._names and set(names).issubset(self._names[value]) for value, names in secrets.items()):
            return
        with self._lock:
            known = self._names | {
                value: sorted({*names, *self._names.get(value, ())}) for value, names in secrets.items()
            }
            for value in [value for value, names in known.items() if names == [PASSED_ON]][:-MOST_PASSED_ON]:
                del known[value]
            self._names = known
            values = frozenset(self._names)
            self._masker, self._values = _masker_of(values), values
            self.sensitive = self._masker.sensitive

    def values(self) -> frozenset[str]:
        """Every value that is masked."""
        return self._values

    def named(self) -> dict[str, str]:
        """Each secret by its name, for the process of an isolated step."""
        given = (name.removeprefix(PREFIX) for name in self._environ if name.startswith(PREFIX))
        return {name: self[name] for name in (*self._stored, *given)}

    def current(self) -> frozenset[str]:
        """The values that `secrets.NAME` has now."""
        return self._current

    def held(self, data: bytes) -> SecretNames:
        """The secrets in this JSON."""
        return {value: self._names.get(value, [PASSED_ON]) for value in sorted(self._masker.found(data))}

    def once_held(self, data: bytes) -> SecretNames:
        """The former values of stored secrets in this JSON."""
        former = self._former
        return {value: former[value] for value in _masker_of(frozenset(former)).found(data)}

    def for_showing(self, held: Collection[str] = ()) -> Masker:
        """Also masks the former values of stored secrets, and what the records to be shown held."""
        if not self._former and self._values.issuperset(held):
            return self._masker
        return _masker_of(self._values.union(self._former, held))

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

    def digest(self, data: bytes) -> bytes:
        """A hash that only a holder of the store's key can compute."""
        return (self._cipher or self._unlock(create=True)).digest(data)

    def decrypt(self, sealed: bytes) -> bytes:
        return (self._cipher or self._unlock(create=False)).decrypt(sealed)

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


@lru_cache(maxsize=8)
def _masker_of(values: frozenset[str]) -> Masker:
    return Masker(values)


def _by_value(secrets: Iterable[tuple[str, str]]) -> SecretNames:
    names: SecretNames = {}
    for name, value in secrets:
        names.setdefault(value, []).append(name)
    return names
