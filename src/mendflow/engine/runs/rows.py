"""What every new run is made of, whoever starts it."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from mendflow.api.requests import Body
from mendflow.base import bulky
from mendflow.base.errors import Refused
from mendflow.base.json_forms import to_json
from mendflow.base.values import Json, decode, encode_exactly, new_id
from mendflow.definition.tree import Workflow
from mendflow.engine.runs import unread_input
from mendflow.engine.transaction import TxCore
from mendflow.store.packing import confidential_id, is_confidential
from mendflow.store.queries.runs import RunRow

Request = TypeVar("Request", bound=Body)


def new_run(
    core: TxCore, workflow: Workflow, *, root_run: str | None = None, permit: str | None = None, **more: Any
) -> RunRow:
    """The row of a new, queued run. The caller sets its input and stores it."""
    id, now = new_id(), core.now()
    if workflow.confidential or is_confidential(more.get("parent")) or is_confidential(more.get("redrive_of")):
        id = confidential_id(id)
    return RunRow(
        id,
        core.project,
        workflow.id,
        workflow.version,
        "queued",
        root_run or id,
        permit or id,
        now,
        b"",
        wake_at=now,
        **more,
    )


def stored_form(core: TxCore, value: object, what: str) -> Json:
    """A private copy of a caller's value, as it would come back from the store. `Raw` JSON stays so."""
    try:
        data = unread_input.normalized(value) if type(value) is Raw else encode_exactly(to_json(value))
    except (TypeError, ValueError, RecursionError, OverflowError) as error:
        raise Refused(f"The {what} cannot be stored as JSON: {error}", code="INVALID_INPUT") from None
    if len(data) > (limit := core.catalog.settings.limits.payload):
        raise Refused(
            f"The {what} has {len(data):,} bytes, and limits.payload allows {limit:,}", code="PAYLOAD_TOO_LARGE"
        )
    if type(value) is Raw:
        return Raw(data)
    return value if len(data) > bulky.BYTES and bulky.take(value) else decode(data)


def read_request(stored: Json, kind: type[Request]) -> Request:
    """Reads a request back from its `stored_form`. Python callers' values are checked only here."""
    try:
        return msgspec.convert(stored, kind)
    except msgspec.ValidationError as error:
        raise Refused(f"The options do not fit: {error}") from None
