"""Decodes what `packing` has encoded, and reads the blobs that hold its large parts."""

from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import msgspec

from mendflow.base import bulky
from mendflow.base.values import Json, decode, decode_in_parts, encode, encode_in_parts
from mendflow.store import pieces
from mendflow.store.database import Db, marks
from mendflow.store.heavy_reads import leave_event_loop
from mendflow.store.packing import Cipher, Held, Known, Large, is_in_clear, opened, read_blob, unseal


class Unpacker:
    """Decodes packed values within one read. Each blob is decoded once, also across unpackers with one `shared`."""

    def __init__(self, cipher: Cipher, db: Db, shared: MutableMapping[str, Large] | None = None) -> None:
        self.known: Known = {}
        self._cipher = cipher
        self._db = db
        self._shared = {} if shared is None else shared
        self._pieces: dict[str, Json] = {}  # decoded pieces and inner indexes, by hash

    def unpack(self, data: bytes | None, decoder: Callable[[bytes], Any] | None = None) -> Any:
        """Decodes a packed value, reading its blobs. Pass `decoder` for a value that was packed as a struct."""
        if data is None:
            return None
        if data[:1] == b"&":
            return self._joined(*decode(self._json(data[1:])))
        if data[:1] == b"@" and decoder is None:
            return self._part(data[1:].decode())
        return (decoder or decode)(self._json(data))

    def unpack_record(self, data: bytes, decoder: Callable[[Any], Any]) -> Any:
        """Decodes what `Packer.pack_records` wrote, reading its blobs."""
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
            blob = read_blob(self._db, hash)
            if max(len(blob), pieces.indexed_size(hash)) > bulky.BYTES:
                leave_event_loop()
            value = self._whole(hash, decode(self._unseal(blob)), blob[:1], set())
            large = self._shared[hash] = Large(value, hash, blob[:1])
        elif not is_in_clear(large.mark) and pieces.indexed_size(hash):
            self._unseal(read_blob(self._db, hash))  # the index lists its secrets, which may since have been forgotten
        self.known[id(large.value)] = large
        return large.value

    def _whole(self, hash: str, content: Json, mark: bytes, taken: set[str]) -> Json:
        """The value of a blob with this content, which may be an index."""
        if not (size := pieces.indexed_size(hash)):
            return content
        value = self._join(content, mark, taken, size)
        if size > bulky.BYTES:
            bulky.hold(value)
        return value

    def _join(self, index: Json, mark: bytes, taken: set[str], size: int) -> Json:
        """Puts a long value together. Its versions share their entries, but no two places in one value do."""
        # A piece of many small values takes 10 ms in one call, and the event loop would wait for one at each turn.
        in_parts = size > bulky.BYTES and index[0] != ""
        read, write = (decode_in_parts, encode_in_parts) if in_parts else (decode, encode)
        if unread := list({hash for hash in pieces.hashes_in(index) if hash not in self._pieces}):
            query = f"SELECT hash, data FROM blobs WHERE hash IN ({marks(unread)})"
            self._pieces |= {hash: read(self._unseal(blob)) for hash, blob in self._db.rows(query, unread)}

        def piece(hash: str) -> Json:
            value = read(write(self._pieces[hash])) if hash in taken else self._pieces[hash]
            taken.add(hash)
            return self._whole(hash, value, mark, taken)

        return pieces.join(index, piece, self._text)

    def _text(self, slices: Iterable[str]) -> Json:
        return "".join(slices)

    def _json(self, data: bytes) -> bytes:
        if data[:1] != b"@":
            return self._unseal(data)
        hash = data[1:].decode()
        return (
            encode_in_parts(self._part(hash)) if pieces.indexed_size(hash) else self._unseal(read_blob(self._db, hash))
        )

    def _unseal(self, data: bytes) -> bytes:
        return unseal(self._cipher, data)


class WaryUnpacker(Unpacker):
    """Unpacks values for display, and gathers in `held` the secrets that each was written with.

    It also asks `sensitive` about everything that it reads, since a secret may have been set later. Values over
    `largest` bytes are left unread, except in records of the type `spared`.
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

    def sizes_apart(self, data: bytes) -> dict[str, int]:
        """The bytes of each part of a packed value that lies in a blob, by its hash. It reads none of those."""
        hashes = decode(self._json(data[1:]))[1] if data[:1] == b"&" else data[:1] == b"@" and data[1:].decode()
        return {hash: self._size(hash) for hash in (hashes.values() if isinstance(hashes, dict) else [hashes]) if hash}

    def _size(self, hash: str) -> int:
        return pieces.indexed_size(hash) or self._db.row("SELECT length(data) FROM blobs WHERE hash = ?", (hash,))[0]

    def _fill(self, record: Any, hashes: Json) -> None:
        if type(record) is self._spared and hashes:
            super()._part(hashes)
        super()._fill(record, hashes)

    def _joined(self, rest: Json, hashes: Json) -> Json:
        if isinstance(hashes, dict) and any(map(self._cipher.marks_a_secret, hashes)):  # as format 2 could store it
            self.all_clear = False
        return super()._joined(rest, hashes)

    def _part(self, hash: str) -> Json:
        if self._largest is not None and hash not in self._shared and (size := self._size(hash)) > self._largest:
            return {"$omitted": size}
        return super()._part(hash)

    def _join(self, index: Json, mark: bytes, taken: set[str], size: int) -> Json:
        """No piece by itself shows a credential that was parted from its key, or a secret that was cut in two."""
        value = super()._join(index, mark, taken, size)
        if self.all_clear and (not is_in_clear(mark) or (type(value) is str and self._sensitive(encode(value)))):
            self.all_clear = False
        return value

    def _unseal(self, data: bytes) -> bytes:
        found, held = opened(self._cipher, data)
        self.held |= held
        self.all_clear = self.all_clear and not held and not self._sensitive(found)
        return found
