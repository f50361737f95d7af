"""Values on their way to the store and back."""

import contextlib
import operator
import sqlite3
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.json import Decoder

from mendflow.base.values import LongNumber, encode
from mendflow.journal.records import Attempt, Ended
from mendflow.secrets import Vault
from mendflow.store.packing import Packer, confidential_id, is_in_clear
from mendflow.store.unpacking import Unpacker, WaryUnpacker

SECRET = "a-secret-of-some-length"
VAULT = Vault(None, {"MENDFLOW_SECRET_S": SECRET})
LONG = "x" * 5000
KEYS = st.sampled_from(["a", "b", "auth", "bearer", "cookie"])
VALUES = st.recursive(
    st.sampled_from([None, 0, 1.5, "", LONG, LONG + SECRET, SECRET, "y" * 3000, LONG * 4, [LONG] * 4]),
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

    def rows(self, *query):
        return self.execute(*query).fetchall()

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


def said(number, length=1000):
    return {"role": "user", "text": f"{number:é>{length}}"}


GROWING = {
    "list": lambda turn: [said(number) for number in range(turn)],
    "text": lambda turn: "".join(said(number)["text"] for number in range(turn)),
    "map": lambda turn: {f"id{number}": said(number) for number in range(turn)},
    "model": lambda turn: {"state": {"turn": turn, "chats": [GROWING["text"](turn), {"all": GROWING["list"](turn)}]}},
    "numbers": lambda turn: list(range(turn * 300)),
}


@pytest.fixture
def db():
    with contextlib.closing(sqlite3.connect(":memory:")) as raw:
        yield Blobs(raw)


@pytest.mark.parametrize("run", ["r", confidential_id("r")])
@pytest.mark.parametrize("shape", GROWING)
def test_a_growing_value_is_stored_and_read_a_few_times_over_not_once_a_step(db, shape, run):
    packer, versions = Packer(VAULT, run, {}), [GROWING[shape](turn) for turn in range(150)]
    expected = [encode(version) for version in versions]
    records = packer.pack_records([Ended(at=1, value={"given": version, "model": "x"}) for version in versions])
    packer.write_blobs(db)
    stored = sum(map(len, records + db.used_by(run)))
    assert stored < 8 * len(expected[-1]) < sum(map(len, expected)) / 8

    fetched, rows = [], db.rows
    db.rows = lambda *query: fetched.extend(found := rows(*query)) or found
    unpacker = Unpacker(VAULT, db)
    read = [unpacker.unpack_record(record, Decoder(Ended).decode).value["given"] for record in records]
    assert [*map(encode, read)] == [*map(encode, versions)] == expected
    assert len(fetched) == len(dict(fetched))
    if shape == "list":  # memory does not grow with the square either, for the writer or for the reader
        assert all(len({id(each) for version in held for each in version}) < 5 * 150 for held in (versions, read))


LONG_VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, LongNumber("0.12345678901234567890123"), "", "é\n" * 300, "😀" * 5000]),
    lambda inner: st.one_of(
        st.builds(operator.mul, st.lists(inner, max_size=3), st.sampled_from([1, 1, 11])),
        st.builds(dict.fromkeys, st.sampled_from(["", "ab", string.ascii_letters]), inner),
        st.dictionaries(KEYS, inner),
    ).filter(lambda value: len(encode(value)) < 2_000_000),
    max_leaves=5,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(LONG_VALUES)
def test_a_value_in_pieces_comes_back_exactly_and_with_no_object_in_two_places(value):
    def containers(value):
        if isinstance(value, list | dict):
            yield id(value)
            for part in value.values() if isinstance(value, dict) else value:
                yield from containers(part)

    with contextlib.closing(sqlite3.connect(":memory:")) as raw:
        db, expected = Blobs(raw), encode([value])
        packed, _ = db.pack("r", [value], {})
        read = Unpacker(VAULT, db).unpack(packed)
        assert encode(read) == bytes(Unpacker(VAULT, db).unpack(packed, Raw)) == expected
        assert len(ids := list(containers(read))) == len(set(ids))


CUT_SECRET = "x" * (32_768 - 5) + SECRET + "y" * 5000


@pytest.mark.parametrize("value", [CUT_SECRET, [{"auth": {"bearer": "t0ken" * 5000}}], [{"cookie": "t0ken" * 5000}]])
def test_a_secret_that_is_cut_or_parted_from_its_key_is_encrypted_and_noticed(db, value):
    packed, all_clear = db.pack("r", value, {})
    assert len(blobs := db.used_by("r")) > 2 and not all_clear and not any(map(is_in_clear, blobs))
    unpacker = WaryUnpacker(VAULT, db, VAULT.sensitive, None, Attempt)
    assert (unpacker.unpack(packed), unpacker.all_clear) == (value, False)
    assert list(unpacker.held) == [SECRET] * (value is CUT_SECRET)


def test_a_secret_that_was_set_later_is_noticed_across_a_cut(db):
    packer = Packer(Vault(None, {}), "r", {})
    packed = packer.pack(CUT_SECRET)
    packer.write_blobs(db)
    unpacker = WaryUnpacker(VAULT, db, VAULT.sensitive, None, Attempt)
    assert (unpacker.unpack(packed), unpacker.all_clear) == (CUT_SECRET, False)


def test_a_value_in_pieces_is_omitted_by_its_whole_size(db):
    packed, _ = db.pack("r", value := GROWING["list"](50), {})
    unpacker = WaryUnpacker(VAULT, db, VAULT.sensitive, len(encode(value)) - 1, Attempt)
    assert unpacker.unpack(packed) == {"$omitted": len(encode(value))}
