"""Values on their way to the store and back."""

import contextlib
import sqlite3

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.json import Decoder

from mendflow.journal.records import Attempt, Ended
from mendflow.secrets import Vault
from mendflow.store.packing import Packer, Unpacker, WaryUnpacker, confidential_id, is_in_clear

SECRET = "a-secret-of-some-length"
VAULT = Vault(None, {"MENDFLOW_SECRET_S": SECRET})
LONG = "x" * 5000
KEYS = st.sampled_from(["a", "b", "auth", "bearer", "cookie"])
VALUES = st.recursive(
    st.sampled_from([None, 0, 1.5, "", LONG, LONG + SECRET, SECRET, "y" * 3000]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


class Blobs:
    def __init__(self, raw):
        self.execute, self.many = raw.execute, raw.executemany
        self.execute("CREATE TABLE blobs (hash PRIMARY KEY, data)")
        self.execute("CREATE TABLE blob_uses (run, hash, PRIMARY KEY (run, hash))")

    def row(self, *query):
        return self.execute(*query).fetchone()

    def pack(self, run, value, known):
        packer = Packer(VAULT, run, known)
        packed = packer.pack(value)
        packer.write_blobs(self)
        return packed, packer.all_clear

    def used_by(self, run):
        return [data for (data,) in self.execute("SELECT data FROM blobs NATURAL JOIN blob_uses WHERE run = ?", [run])]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(VALUES, st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=3))
def test_a_value_that_is_passed_from_run_to_run_stays_whole_and_its_secrets_hidden(value, runs):
    known, passed = {}, value
    with contextlib.closing(sqlite3.connect(":memory:")) as raw:
        db = Blobs(raw)
        for number, (confidential, pruned) in enumerate(runs):
            run = confidential_id(f"{number}r") if confidential else f"{number}r"
            if pruned:  # retention took the run that it came from
                db.execute("DELETE FROM blobs")
            packed, all_clear = db.pack(run, passed, known)
            db.execute("DELETE FROM blobs WHERE hash NOT IN (SELECT hash FROM blob_uses WHERE run = ?)", [run])
            unpacker = Unpacker(VAULT, db)
            passed, known = unpacker.unpack(packed), unpacker.known
            assert passed == value
            pieces = [packed.removeprefix(b"&"), *db.used_by(run)]
            in_clear = [piece for piece in pieces if is_in_clear(piece)]
            assert not any(confidential or SECRET.encode() in piece for piece in in_clear)
            assert not (all_clear and (confidential or VAULT.mask(value) != value))


def test_a_value_is_encrypted_once_it_holds_a_secret_though_a_copy_lies_in_clear():
    with contextlib.closing(sqlite3.connect(":memory:")) as raw:
        db, before = Blobs(raw), Packer(Vault(None, {}), "0r", {})
        before.pack({"a": LONG + SECRET})
        before.write_blobs(db)
        db.pack("1r", {"a": LONG + SECRET, "b": 1}, {})
        assert [[is_in_clear(blob) for blob in db.used_by(run)] for run in ("0r", "1r")] == [[True], [False]]


def test_a_credential_that_format_2_parted_from_its_key_is_noticed():
    with contextlib.closing(sqlite3.connect(":memory:")) as raw:
        db = Blobs(raw)
        db.execute("INSERT INTO blobs VALUES ('h', ?)", [b'{"token":"abc"}'])
        unpacker = WaryUnpacker(VAULT, db, VAULT.sensitive, None, Attempt)
        ended = unpacker.unpack_record(b'+[{"at":1,"value":{"auth":null}},{"auth":"h"}]', Decoder(Ended).decode)
        assert (ended.value, unpacker.all_clear) == ({"auth": {"token": "abc"}}, False)
