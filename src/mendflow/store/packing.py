"""Encodes values for the store: as JSON, encrypted if they hold a secret, and in a shared blob if they are large.

The first byte gives the form: `!` encrypted, `#` encrypted because the run is confidential, `@` the hash of a blob, `&`
a value with parts in blobs, and `+` a record with parts in blobs. A long value's blob is an index of further blobs, as
`pieces` describes.

The plaintext of an encrypted value begins with a line that lists the secrets in it, so that any reader can mask them.
Formats 1 to 3 wrote no such line.
"""

import hashlib
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import msgspec

from mendflow.base.values import Json, decode, encode, encode_in_parts
from mendflow.store import pieces
from mendflow.store.database import Db
from mendflow.store.locking import Blind, Independent

_LARGE = 4096
_WIDEST_SPLIT = 32
_REMEMBERED = 8
_LOT = 2_000_000  # bytes of blobs, which SQLite writes in about 20 ms
_LIST = b"\0"  # begins the line of secrets, as no JSON can
_ADD_BLOB = Independent("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING")
_ADD_USE = Independent("INSERT INTO blob_uses VALUES (?, ?) ON CONFLICT DO NOTHING")
_READ_BLOB = Independent("SELECT data FROM blobs WHERE hash = ?")
_HAS_BLOB = Independent("SELECT 1 FROM blobs WHERE hash = ?")

Held = dict[str, list[str]]  # secret values, with their names


class Cipher(Protocol):
    """What packing needs from the secrets vault: finding secrets in data, and encryption."""

    def sensitive(self, data: bytes) -> bool:
        """Whether this JSON must be encrypted and masked."""

    def marks_a_secret(self, key: str) -> bool:
        """Whether the value under this key of a map is treated as a secret."""

    def values(self) -> frozenset[str]:
        """The secret values that are known now."""

    def held(self, data: bytes) -> Held:
        """The known secrets that occur in this JSON."""

    def once_held(self, data: bytes) -> Held:
        """The former values of stored secrets that occur in this JSON."""

    def learn(self, secrets: Held) -> None:
        """Adds secrets to those that are masked."""

    def encrypt(self, data: bytes) -> bytes:
        """Encrypts with the store's key."""

    def decrypt(self, data: bytes) -> bytes:
        """Reverses `encrypt`."""


def confidential_id(id: str) -> str:
    """Marks a run's id as confidential, so that code which stores or shows its data needs no look-up."""
    return id[:-1] + "x"


def is_confidential(run: str | None) -> bool:
    """Whether this run id was made by `confidential_id`."""
    return run is not None and run[-1:] == "x"


def seal(cipher: Cipher, data: bytes, confidential: bool = False) -> bytes:
    """Encrypts JSON if it holds a secret or is `confidential`, and otherwise returns it unchanged."""
    return _encrypted(cipher, _listed(cipher, data), confidential) if confidential or cipher.sensitive(data) else data


def _listed(cipher: Cipher, data: bytes) -> bytes:
    return _with_list(cipher.held(data), data)


def _with_list(held: Held, data: bytes) -> bytes:
    return b"%b%b\n%b" % (_LIST, encode(held), data)


def _encrypted(cipher: Cipher, listed: bytes, confidential: bool) -> bytes:
    return (b"#" if confidential else b"!") + cipher.encrypt(listed)


def opened(cipher: Cipher, data: bytes) -> tuple[bytes, Held]:
    """Decrypts sealed data. Returns the JSON, and the secrets that it held when it was written."""
    if data[:1] not in (b"!", b"#"):
        return data, {}
    if (plain := cipher.decrypt(data[1:]))[:1] != _LIST:
        return plain, cipher.once_held(plain)
    line, _, plain = plain.partition(b"\n")
    return plain, decode(line[1:])


def unseal(cipher: Cipher, data: bytes) -> bytes:
    """Decrypts sealed data to JSON, and masks its secrets from now on, since a run may pass on a replaced one."""
    if data[:1] not in (b"!", b"#"):
        return data
    plain, held = opened(cipher, data)
    cipher.learn(held)
    return plain


def is_in_clear(data: bytes) -> bool:
    """Whether packed data is plain JSON, with nothing encrypted or in a blob."""
    return data[:1] not in b"!#@&+"


def lies_apart(data: bytes) -> bool:
    """Whether a packed value is wholly or partly in blobs."""
    return data[:1] in (b"@", b"&")


def read_blob(db: Db, hash: str) -> bytes:
    """The blob with that hash, which must exist."""
    blob: bytes = db.row(_READ_BLOB, (hash,))[0]
    return blob


def add_blobs(db: Db, run: str, blobs: dict[str, bytes]) -> None:
    """Stores these blobs, by hash, for as long as that run or draft lasts."""
    db.many(_ADD_BLOB, blobs.items())
    db.many(_ADD_USE, [(run, hash) for hash in blobs])


def _splits(value: object) -> bool:
    return type(value) is dict and len(value) <= _WIDEST_SPLIT


@dataclass(slots=True, weakref_slot=True)
class Large:
    """A value that is stored in a blob. Run data is never changed in place, so its hash can be reused."""

    value: Json
    hash: str
    mark: bytes  # the first byte of its blob
    searched_for: frozenset[str] | None = None  # the secrets that the value has already been searched for
    unwritten: dict[str, bytes] | None = None  # all of its blobs, if it was packed ahead and no packer has them yet
    drop_draft: Callable[[Db], None] | None = None  # for when it is stored, if a draft holds those blobs until then


Known = dict[int, Large]  # by the identity of the value, least recently used first


class Packer:
    """Packs the values of one run. What it packed is readable once `take_blobs` has been written."""

    __slots__ = (
        "_blobs",
        "_cipher",
        "_confidential",
        "_drafts",
        "_encode",
        "_recent",
        "_run",
        "_used",
        "all_clear",
        "known",
    )

    def __init__(self, cipher: Cipher, run: str, known: Known) -> None:
        self.known = known
        self.all_clear = True  # nothing that it packed had to be encrypted
        self._cipher = cipher
        self._run = run
        self._encode: Callable[[Json], bytes] = encode
        self._confidential = is_confidential(run)
        self._blobs: dict[str, bytes | Large] = {}
        self._used: set[str] = set()
        self._drafts: tuple[Callable[[Db], None], ...] = ()  # each drops a draft that holds some of the blobs
        self._recent: tuple[dict[str, Json], ...] = ()  # the pieces of the latest long values in records

    @property
    def has_cut(self) -> bool:
        """Whether it has stored a record's value in pieces."""
        return bool(self._recent)

    def pack(self, value: object) -> bytes:
        """Encodes a value. Its large parts are replaced by the hashes of blobs."""
        if not (self.known and self._knows(value)) and (len(data := encode(value)) <= _LARGE or not _splits(value)):
            return self._whole(data, value)
        return b"&" + self._whole(encode(self._split(value)))

    def pack_records(self, records: Collection[Any]) -> list[bytes]:
        """Encodes journal records. The large parts of each `value` are replaced by the hashes of blobs."""
        if self.known:
            return [self._record(each, None if self._knows(each.value) else encode(each)) for each in records]
        encoded = list(map(encode, records))
        # Most commits are small and hold no secret, which one search of all their records shows.
        if len(whole := b"".join(encoded)) <= _LARGE and not (self._confidential or self._cipher.sensitive(whole)):
            return encoded
        return list(map(self._record, records, encoded))

    def _record(self, record: Any, data: bytes | None) -> bytes:
        if data is not None and (len(data) <= _LARGE or record.STAYS_IN_ROW):
            return self._seal(data)
        rest, hashes = self._split(record.value, in_record=True)
        return b"+" + self._whole(encode([msgspec.structs.replace(record, value=rest), hashes]))

    def ahead(self, values: Iterable[Json]) -> Known:
        """Does the slow part of packing bulky values, and is meant for a thread. `learn` takes what it gives."""
        found: Known = {}
        for value in values:
            for key, part in value.items() if _splits(value) and id(value) not in self.known else [("", value)]:
                if id(part) in found or type(key) is not str or self._cipher.marks_a_secret(key):
                    continue
                packer = Packer(self._cipher, self._run, self.known.copy())
                packer._encode, packer._recent = encode_in_parts, self._recent
                if packer._hash_if_large(part, in_record=True):
                    large = found[id(part)] = packer.known[id(part)]
                    if large.hash in packer._blobs and packer._blobs[large.hash] is not large:
                        large.unwritten = packer._blobs  # type: ignore[assignment]
                    self._recent = packer._recent
        return found

    def lots(self, large: Large) -> list[dict[str, bytes]]:
        """The new blobs of a value that was packed ahead, in lots that are each quick to write."""
        found: dict[int, dict[str, bytes]] = {}
        size = 0
        for hash, blob in (large.unwritten or {}).items():
            if hash not in self._used:
                found.setdefault((size := size + len(blob)) // _LOT, {})[hash] = blob
        return list(found.values())

    def learn(self, packed: Known) -> None:
        """Takes values that were packed ahead, in the place of those that it used least recently."""
        for key in [key for key in list(self.known) if key not in packed][: -max(_REMEMBERED - len(packed), 1)]:
            self.known.pop(key, None)
        self.known.update(packed)

    def take_blobs(self) -> Callable[[Db], None] | None:
        """Returns a function that writes the blobs packed since the last call, or None if there are none."""
        if not self._blobs:
            return None
        blobs, drafts, self._blobs, self._drafts = self._blobs, self._drafts, {}, ()

        def write(db: Db) -> None:
            used = list(blobs)
            for hash, blob in blobs.items():
                if isinstance(blob, bytes):
                    db.execute(_ADD_BLOB, (hash, blob))
                # Blind work takes a known blob to be there. If it is gone, a foreign key fails the commit.
                elif type(db) is Blind or db.row(_HAS_BLOB, (hash,)):
                    used += self._pieces_under(db, hash)
                else:
                    value = pieces.uncut(blob.value) if pieces.indexed_size(hash) else blob.value
                    db.execute(_ADD_BLOB, (hash, self._seal(encode(value))))
            db.many(_ADD_USE, [(self._run, hash) for hash in used])
            for drop in drafts:
                drop(db)

        return write

    def write_blobs(self, db: Db) -> None:
        """Writes the pending blobs now, for a packer that is used inside one transaction."""
        if write := self.take_blobs():
            write(db)

    def _pieces_under(self, db: Db, hash: str) -> list[str]:
        """The blobs that must last as long as this one does."""
        if not pieces.indexed_size(hash):
            return []
        hashes = pieces.hashes_in(decode(opened(self._cipher, read_blob(db, hash))[0]))
        return hashes + [inner for each in hashes for inner in self._pieces_under(db, each)]

    def _seal(self, data: bytes) -> bytes:
        return self._encrypt(data) if self._confidential or self._cipher.sensitive(data) else data

    def _encrypt(self, data: bytes) -> bytes:
        self.all_clear = False
        return _encrypted(self._cipher, _listed(self._cipher, data), self._confidential)

    def _knows(self, value: Json) -> bool:
        return id(value) in self.known or (_splits(value) and any(id(part) in self.known for part in value.values()))

    def _whole(self, data: bytes, value: Json = None) -> bytes:
        return self._seal(data) if len(data) <= _LARGE else b"@" + self._keep(data, value)[0].encode()

    def _split(self, value: Json, in_record: bool = False) -> tuple[Json, Json]:
        """The value without what is large, and the hash of the whole or of each such part."""
        if id(value) in self.known or not _splits(value):
            hash = self._hash_if_large(value, in_record)
            return None if hash else value, hash
        hashes = {
            key: hash
            for key, part in value.items()
            if type(key) is str
            and not self._cipher.marks_a_secret(key)
            and (hash := self._hash_if_large(part, in_record))
        }
        return value | dict.fromkeys(hashes), hashes

    def _keep(self, data: bytes, value: Json, in_record: bool = False) -> tuple[str, bytes]:
        """Queues the blobs of a value with this JSON for writing, and returns its hash and its blob's first byte.

        Secrets are looked for in the whole value, since a cut may fall inside one or part a credential from its key.
        Every piece is then encrypted, and the index lists the secrets.
        """
        hidden = self._confidential or self._cipher.sensitive(data)
        self.all_clear &= not hidden
        mark = data[:1] if not hidden else b"#" if self._confidential else b"!"
        if not pieces.is_long(value, len(data)):
            return self._queue(_listed(self._cipher, data) if hidden else data, hidden), mark

        def keep(piece: bytes, suffix: str) -> str:
            return self._queue(_with_list({}, piece) if hidden else piece, hidden, suffix)

        cutter = pieces.Cutter(keep, ChainMap(*self._recent) if in_record else {}, self._encode)
        index = encode(cutter.index(value))
        if in_record:
            self._recent = (cutter.pieces, *self._recent[: _REMEMBERED - 1])
        index = _with_list(self._cipher.held(data), index) if hidden else index
        return self._queue(index, hidden, pieces.index_suffix(len(data))), mark

    def _queue(self, plain: bytes, hidden: bool, suffix: str = "") -> str:
        """Queues one blob for writing, and returns its hash.

        An encrypted blob's hash covers its list of secrets, so it never matches a blob that hides less. A confidential
        blob's hash also covers the run's id, so it cannot link two runs.
        """
        digest = hashlib.sha256(self._run.encode() if self._confidential else b"!" if hidden else b"")
        digest.update(plain)
        if (hash := digest.hexdigest() + suffix) not in self._used:
            self._used.add(hash)
            self._blobs[hash] = _encrypted(self._cipher, plain, self._confidential) if hidden else plain
        return hash

    def _hash_if_large(self, value: Json, in_record: bool) -> str | None:
        large, secrets = self.known.pop(id(value), None), self._cipher.values()
        if large is None or (large.mark == b"#") != self._confidential or not self._hides(large, secrets):
            if len(data := self._encode(value)) <= _LARGE:
                return None
            large = Large(value, *self._keep(data, value, in_record), secrets)
            if len(remembered := list(self.known)) >= _REMEMBERED:
                self.known.pop(remembered[0], None)  # a transaction's thread may use it too
        elif large.unwritten is not None:
            self._blobs |= {hash: blob for hash, blob in large.unwritten.items() if hash not in self._used}
            self._used.update(large.unwritten)
            self.all_clear &= is_in_clear(large.mark)
            self._drafts += (large.drop_draft,) if large.drop_draft else ()
            large = replace(large, unwritten=None, drop_draft=None)
        elif large.hash not in self._used:
            self._used.add(large.hash)
            self._blobs[large.hash] = large
            self.all_clear &= is_in_clear(large.mark)
        self.known[id(value)] = large
        return large.hash

    def _hides(self, large: Large, secrets: frozenset[str]) -> bool:
        """Whether the existing blob can be reused. It cannot if it holds a secret, which may have been set since."""
        if secrets and large.searched_for is not secrets:
            if self._cipher.held(self._encode(large.value)):
                return False
            large.searched_for = secrets
        return True
