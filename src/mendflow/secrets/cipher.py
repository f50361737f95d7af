"""Authenticated encryption, and the key's life on disk."""

import hashlib
import hmac
import os
from pathlib import Path

from mendflow.base.errors import Unavailable

_NONCE = 12
_REMEDY = "set MENDFLOW_KEY to the key that it was written with, or restore .mendflow/key from a backup"
ANOTHER_KEY = f"the store's data is encrypted with another key: {_REMEDY}"


class Cipher:
    """AES-256-GCM. A sealed value is the key's fingerprint, a nonce and the ciphertext."""

    def __init__(self, key: str) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        # MENDFLOW_KEY may be a passphrase, so it is stretched.
        derived = hashlib.scrypt(os.fsencode(key), salt=b"mendflow", n=2**14, r=8, p=1, dklen=36)
        self._aes, self.fingerprint = AESGCM(derived[:32]), derived[32:]
        self._digest_key = hmac.digest(derived[:32], b"digests", "sha256")

    def digest(self, data: bytes) -> bytes:
        """A hash that only a holder of the key can compute."""
        return hmac.digest(self._digest_key, data, "sha256")

    def encrypt(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE)
        return self.fingerprint + nonce + self._aes.encrypt(nonce, data, None)

    def decrypt(self, sealed: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag

        start = len(self.fingerprint)
        if sealed[:start] != self.fingerprint:
            raise Unavailable(ANOTHER_KEY)
        try:
            return self._aes.decrypt(sealed[start : start + _NONCE], sealed[start + _NONCE :], None)
        except (InvalidTag, ValueError):
            raise Unavailable("stored encrypted data is damaged: restore the store from a backup") from None


def new_key() -> str:
    return os.urandom(32).hex()


def stored_key(path: Path, *, create: bool) -> str:
    try:
        if create and not path.exists():
            _create(path)
        key = path.read_text(errors="surrogateescape").strip()
        _sync(path.parent)  # whoever made the file may not have got this far yet
    except FileNotFoundError:
        raise Unavailable(f"stored data is encrypted, but there is no key at {path}: {_REMEDY}") from None
    except OSError as error:
        raise Unavailable(f"cannot use the key at {path} ({error.strerror}): mend that, or set MENDFLOW_KEY") from None
    if not key:
        raise Unavailable(f"the key file {path} is empty: restore it from a backup, or set MENDFLOW_KEY")
    return key


def _create(path: Path) -> None:
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _sync(path.parent.parent)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".key-") as draft:
        draft.write(new_key() + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)  # unlike a rename, this never replaces another process's key
        except FileExistsError:
            return


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
