"""`link(name, body)`: a link is made once and recorded, so a replay or a redrive gives the same address."""

import hashlib

import msgspec

from mendflow.base.values import Json
from mendflow.interpreter.host import Host
from mendflow.journal.fields import Field, drawn
from mendflow.journal.records import Drawn
from mendflow.journal.scopes import StepRecords
from mendflow.secrets.credentials import LINK_PREFIX


def field_of(name: str, body: Json, number: int = 0) -> Field[Drawn]:
    """Where the link is recorded. That goes by its message, so no edit can give one answer's link to another."""
    message = msgspec.json.encode([name, body], order="sorted", enc_hook=repr)
    return drawn(f"link{hashlib.sha256(message).hexdigest()[:16]}{number}")


def address(host: Host, records: StepRecords, field: Field[Drawn], name: str, body: Json) -> str:
    """The recorded address, or that of a new link."""
    found = records.get(field) or records.put(field, Drawn(at=host.now(), seed="", value=host.make_link(name, body)))
    return str(found.value)


def token_of(address: str) -> str:
    """The secret part of a link's address."""
    return address.rpartition("/")[2]


def is_link(record: Drawn) -> bool:
    """Whether the record holds a link's address, and not a time or a random value."""
    return isinstance(record.value, str) and token_of(record.value).startswith(LINK_PREFIX)
