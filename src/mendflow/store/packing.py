"""Values as the store holds them: JSON, encrypted if it holds a secret, and kept once and apart if it is large.

The first byte tells which: `!` encrypted, `#` encrypted as it is a confidential run's, `@` the hash of a blob,
`&` a value and `+` a record with parts in blobs.

What is encrypted begins with a line that lists the secrets in it, so that a reader who does not know them hides them
too. Formats 1 to 3 wrote no such line.
"""

import hashlib
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from mendflow.base.values import Json, decode, encode
from mendflow.store.database import Db

_LARGE = 4096
_WIDEST_SPLIT = 32
_REMEMBERED = 8
_LIST = b"\0"  # begins the line of secrets, as no JSON can

Held = dict[str, list[str]]  # secret values, with their names


class Cipher(Protocol):
    def sensitive(self, data: bytes) -> bool: ...

    def marks_a_secret(self, key: str) -> bool: ...

    def values(self) -> frozenset[str]: ...

    def held(self, data: bytes) -> Held: ...

    def once_held(self, data: bytes) -> Held: ...

    def learn(self, secrets: Held) -> None: ...

    def encrypt(self, data: bytes) -> bytes: ...

    def decrypt(self, data: bytes) -> bytes: ...


def confidential_id(id: str) -> str:
    """A confidential run says so in its id, so that whatever stores or shows its data knows without a look-up."""
    return id[:-1] + "x"


def is_confidential(run: str | None) -> bool:
    return run is not None and run[-1:] == "x"


def seal(cipher: Cipher, data: bytes, confidential: bool = False) -> bytes:
    return _encrypted(cipher, _listed(cipher, data), confidential) if confidential or cipher.sensitive(data) else data


def _listed(cipher: Cipher, data: bytes) -> bytes:
    return b"%b%b\n%b" % (_LIST, encode(cipher.held(data)), data)


def _encrypted(cipher: Cipher, listed: bytes, confidential: bool) -> bytes:
    return (b"#" if confidential else b"!") + cipher.encrypt(listed)


def opened(cipher: Cipher, data: bytes) -> tuple[bytes, Held]:
    """The JSON, and the secrets that it held when it was written."""
    if data[:1] not in (b"!", b"#"):
        return data, {}
    if (plain := cipher.decrypt(data[1:]))[:1] != _LIST:
        return plain, cipher.once_held(plain)
    line, _, plain = plain.partition(b"\n")
    return plain, decode(line[1:])


def unseal(cipher: Cipher, data: bytes) -> bytes:
    """The JSON. Its secrets are masked from now on, as a run may pass them on after they were replaced."""
    if data[:1] not in (b"!", b"#"):
        return data
    plain, held = opened(cipher, data)
    cipher.learn(held)
    return plain


def is_in_clear(data: bytes) -> bool:
    return data[:1] not in b"!#@&+"


def lies_apart(data: bytes) -> bool:
    return data[:1] in (b"@", b"&")


def _splits(value: object) -> bool:
    return type(value) is dict and len(value) <= _WIDEST_SPLIT


@dataclass(slots=True, weakref_slot=True)
class Large:
    """A value that has a blob. Run data is never changed in place, so it can be passed on by its hash alone."""

    value: Json
    hash: str
    mark: bytes  # the first byte of its blob
    searched_for: frozenset[str] | None = None  # the secrets that its blob is known to take account of


Known = dict[int, Large]  # by the identity of the value, least recently used first


class Packer:
    """Packs the values of one run. What it packed is readable once `take_blobs` has been written."""

    __slots__ = ("_blobs", "_cipher", "_confidential", "_run", "_used", "all_clear", "known")

    def __init__(self, cipher: Cipher, run: str, known: Known) -> None:
        self.known = known
        self.all_clear = True  # nothing that it packed had to be encrypted
        self._cipher = cipher
        self._run = run
        self._confidential = is_confidential(run)
        self._blobs: dict[str, bytes | Large] = {}
        self._used: set[str] = set()

    def pack(self, value: object) -> bytes:
        if not (self.known and self._knows(value)) and (len(data := encode(value)) <= _LARGE or not _splits(value)):
            return self._whole(data)
        return b"&" + self._whole(encode(self._split(value)))

    def pack_record(self, record: Any) -> bytes:
        if not (self.known and self._knows(record.value)) and len(data := encode(record)) <= _LARGE:
            return self._seal(data)
        rest, hashes = self._split(record.value)
        return b"+" + self._whole(encode([msgspec.structs.replace(record, value=rest), hashes]))

    def take_blobs(self) -> Callable[[Db], None] | None:
        if not self._blobs:
            return None
        blobs, self._blobs = self._blobs, {}

        def write(db: Db) -> None:
            for hash, blob in blobs.items():
                if isinstance(blob, bytes) or not db.row("SELECT 1 FROM blobs WHERE hash = ?", (hash,)):
                    data = blob if isinstance(blob, bytes) else self._seal(encode(blob.value))
                    db.execute("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", (hash, data))
            db.many("INSERT INTO blob_uses VALUES (?, ?) ON CONFLICT DO NOTHING", [(self._run, hash) for hash in blobs])

        return write

    def write_blobs(self, db: Db) -> None:
        """For a packer that is made and used inside one transaction."""
        if write := self.take_blobs():
            write(db)

    def _seal(self, data: bytes) -> bytes:
        if not (self._confidential or self._cipher.sensitive(data)):
            return data
        self.all_clear = False
        return _encrypted(self._cipher, _listed(self._cipher, data), self._confidential)

    def _knows(self, value: Json) -> bool:
        return id(value) in self.known or (_splits(value) and any(id(part) in self.known for part in value.values()))

    def _whole(self, data: bytes) -> bytes:
        return self._seal(data) if len(data) <= _LARGE else b"@" + self._keep(data)[0].encode()

    def _split(self, value: Json) -> tuple[Json, Json]:
        """The value without what is large, and the hash of the whole or of each such part."""
        if id(value) in self.known or not _splits(value):
            hash = self._hash_if_large(value)
            return None if hash else value, hash
        hashes = {
            key: hash
            for key, part in value.items()
            if type(key) is str and not self._cipher.marks_a_secret(key) and (hash := self._hash_if_large(part))
        }
        return value | dict.fromkeys(hashes), hashes

    def _keep(self, data: bytes) -> tuple[str, bytes]:
        """An encrypted blob never has the hash of one that hides less, nor does a hash link two confidential runs."""
        sealed = salted = data
        if self._confidential or self._cipher.sensitive(data):
            self.all_clear, listed = False, _listed(self._cipher, data)
            sealed = _encrypted(self._cipher, listed, self._confidential)
            salted = (self._run.encode() if self._confidential else b"!") + listed
        hash = hashlib.sha256(salted).hexdigest()
        if hash not in self._used:
            self._used.add(hash)
            self._blobs[hash] = sealed
        return hash, sealed[:1]

    def _hash_if_large(self, value: Json) -> str | None:
        large, secrets = self.known.pop(id(value), None), self._cipher.values()
        if large is None or (large.mark == b"#") != self._confidential or not self._hides(large, secrets):
            if len(data := encode(value)) <= _LARGE:
                return None
            large = Large(value, *self._keep(data), secrets)
            if len(remembered := list(self.known)) >= _REMEMBERED:
                self.known.pop(remembered[0], None)  # a transaction's thread may use it too
        elif large.hash not in self._used:
            self._used.add(large.hash)
            self._blobs[large.hash] = large
            self.all_clear &= is_in_clear(large.mark)
        self.known[id(value)] = large
        return large.hash

    def _hides(self, large: Large, secrets: frozenset[str]) -> bool:
        """Whether its blob will surely do, though a secret in it may have been set since that was written."""
        if secrets and large.searched_for is not secrets:
            if self._cipher.held(encode(large.value)):
                return False
            large.searched_for = secrets
        return True


class Unpacker:
    """Unpacks within one read. What shares a large value gets the same object, as does every user of `shared`."""

    def __init__(self, cipher: Cipher, db: Db, shared: MutableMapping[str, Large] | None = None) -> None:
        self.known: Known = {}
        self._cipher = cipher
        self._db = db
        self._shared = {} if shared is None else shared

    def unpack(self, data: bytes | None, decoder: Callable[[bytes], Any] | None = None) -> Any:
        """`decoder` is for a value that was packed as a struct."""
        if data is None:
            return None
        if data[:1] == b"&":
            return self._joined(*decode(self._json(data[1:])))
        if data[:1] == b"@" and decoder is None:
            return self._part(data[1:].decode())
        return (decoder or decode)(self._json(data))

    def unpack_record(self, data: bytes, decoder: Callable[[Any], Any]) -> Any:
        if data[:1] != b"+":
            return decoder(self._json(data))
        raw, hashes = msgspec.json.decode(self._json(data[1:]), type=tuple[msgspec.Raw, Json])
        record = decoder(raw)
        self._fill(record, hashes)
        return record

    def _fill(self, record: Any, hashes: Json) -> None:
        record.value = self._joined(record.value, hashes)

    def _joined(self, rest: Json, hashes: Json) -> Json:
        if isinstance(hashes, dict):
            return rest | {key: self._part(hash) for key, hash in hashes.items()}
        return self._part(hashes) if hashes else rest

    def _part(self, hash: str) -> Json:
        if (large := self._shared.get(hash)) is None:
            blob = self._blob(hash)
            large = self._shared[hash] = Large(decode(self._json(blob)), hash, blob[:1])
        self.known[id(large.value)] = large
        return large.value

    def _blob(self, hash: str) -> bytes:
        blob: bytes = self._db.row("SELECT data FROM blobs WHERE hash = ?", (hash,))[0]
        return blob

    def _json(self, data: bytes) -> bytes:
        return self._unseal(self._blob(data[1:].decode()) if data[:1] == b"@" else data)

    def _unseal(self, data: bytes) -> bytes:
        return unseal(self._cipher, data)


class WaryUnpacker(Unpacker):
    """For what is to be shown. It gathers in `held` the secrets that each value was written with.

    It also asks `sensitive` about all that it reads, as a secret may have been set since.
    It leaves values over `largest` bytes unread, except in records of the type `spared`.
    """

    def __init__(
        self, cipher: Cipher, db: Db, sensitive: Callable[[bytes], bool], largest: int | None, spared: type
    ) -> None:
        super().__init__(cipher, db)
        self.held: Held = {}
        self._sensitive = sensitive
        self.all_clear = True
        self._largest = largest
        self._spared = spared

    def _fill(self, record: Any, hashes: Json) -> None:
        if type(record) is self._spared and hashes:
            super()._part(hashes)
        super()._fill(record, hashes)

    def _joined(self, rest: Json, hashes: Json) -> Json:
        if isinstance(hashes, dict) and any(map(self._cipher.marks_a_secret, hashes)):  # as format 2 could store it
            self.all_clear = False
        return super()._joined(rest, hashes)

    def _part(self, hash: str) -> Json:
        if self._largest is not None and hash not in self._shared:
            (size,) = self._db.row("SELECT length(data) FROM blobs WHERE hash = ?", (hash,))
            if size > self._largest:
                return {"$omitted": size}
        return super()._part(hash)

    def _unseal(self, data: bytes) -> bytes:
        found, held = opened(self._cipher, data)
        self.held |= held
        self.all_clear = self.all_clear and not held and not self._sensitive(found)
        return found
