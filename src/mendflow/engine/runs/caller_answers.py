"""What whoever started a run gets back: its output, or a `respond` step's body.

It is data to them, so it is masked less than a view is: only for a secret, and for a credential header that an `http`
step got. A short secret counts only if the run read it. The journal tells both, so no step pays for this.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeVar

from mendflow.base.json_forms import SECRET
from mendflow.base.values import Json, encode
from mendflow.definition.layout import ways
from mendflow.definition.tree import Action, Call, Workflow
from mendflow.engine.runs import bodies, journals
from mendflow.engine.transaction import TxCore
from mendflow.journal import codec
from mendflow.journal.address import WORKFLOW, Address
from mendflow.journal.fields import DECLARED, STARTED
from mendflow.journal.records import Declared, Ended, Started
from mendflow.secrets import Masker, is_credential_header
from mendflow.secrets.ambient import FOREIGN
from mendflow.secrets.answers import AnswerMasker
from mendflow.secrets.vault import PASSED_ON
from mendflow.secrets.words import is_short
from mendflow.store.database import Db
from mendflow.store.packing import Held, is_in_clear
from mendflow.store.queries import journal, runs
from mendflow.store.queries.runs import RunRow
from mendflow.store.unpacking import WaryUnpacker

T = TypeVar("T")

# Finds a secret's name in a step's parameters as JSON. The name is empty where an expression computes it.
_READ = re.compile(r"""\bsecrets\s*(?:\.\s*(\w+)|\[\s*\\?["'](\w+)\\?["']\s*\]|\[)""")


@dataclass(slots=True)
class _Met:
    """The secrets and credentials that a run and its children came across."""

    names: set[str] = field(default_factory=set)  # of the secrets that their steps read
    headers: set[tuple[str, str]] = field(default_factory=set)  # the credentials in their replies
    given: set[str] = field(default_factory=set)  # of the wanted `SecretStr` texts, those that their steps were given


async def output(core: TxCore, run: str, largest: int | None = None) -> Json:
    """A run's output, as its answer. A confidential run answers only with `respond`."""

    def read(db: Db) -> Json:
        row = core.run(db, run)
        if row.output is None or core.is_confidential(row.id, row.workflow):
            return None
        return masked(core, db, row, *unpack(core, db, row.output, largest))

    return await reading(core, run, read)


async def reading(core: TxCore, run: str, read: Callable[[Db], T]) -> T:
    """Runs a query that may read the run's whole journal, off the event loop if that journal is long."""
    short = await core.store.read(lambda db: None if journal.is_long(db, run) else (read(db),))
    return short[0] if short else await core.store.read(read, heavy=True)


def unpack(core: TxCore, db: Db, packed: bytes | None, largest: int | None = None) -> tuple[Json, Held | None]:
    """A stored value as it is, and the secrets in it; None if not even a view would hide anything."""
    unpacker = _unpacker(core, db, largest)
    value = unpacker.unpack(packed)
    return value, None if unpacker.all_clear else core.vault.held(encode(value)) | unpacker.held


def masked(core: TxCore, db: Db, row: RunRow, value: Json, held: Held | None) -> Json:
    """Masks a value for the run's caller. `held` is the secrets in it, as `unpack` returns them."""
    is_clear = held is None
    held = {each: names for each, names in (held or {}).items() if names != [FOREIGN]}
    only_if_read = {secret for secret, names in held.items() if names and is_short(secret)}
    passed_on = {secret for secret, names in held.items() if names == [PASSED_ON]}  # perhaps by another run
    met = _met(core, db, row.id, with_names=bool(only_if_read), wanted=Masker(passed_on) if passed_on else None)
    secrets = [each for each in held if each not in only_if_read or not met.names.isdisjoint(["", *held[each]])]
    secrets = [*(each for each in secrets if each not in passed_on), *met.given]
    return value if is_clear and not met.headers else AnswerMasker(secrets, met.headers).mask(value)


def _met(core: TxCore, db: Db, top: str, *, with_names: bool, wanted: Masker | None) -> _Met:
    met, descendants = _Met(), [top]
    for run in descendants:
        if (row := runs.get(db, run)) is None:  # a redrive may outlast the children that it kept
            continue
        if wanted is not None:
            every: Iterable[bytes] = (
                encode(each.value) for each in journals.of_kinds(core.unpacker(db), db, run, Started).values()
            )
            met.given.update(*(wanted.found(params) for params in every if SECRET.encode() in params))
        if (workflow := core.catalog.version_in(db, row.version)).body is not None:
            met.names.add("")  # its functions may have read any
            if wanted is not None:  # the body itself is given its input and its calls' results
                results = (each.value for each in journals.of_kinds(core.unpacker(db), db, run, Ended).values())
                every = map(encode, (core.unpacker(db).unpack(row.input), *results))
                met.given.update(*(wanted.found(value) for value in every if SECRET.encode() in value))
            if journals.record(core, db, run, WORKFLOW, DECLARED) is None:
                continue
            workflow = bodies.with_calls(
                workflow, journals.of_kinds(_unpacker(core, db, 0), db, run, Declared, Started)
            )
        steps = _steps(workflow)
        if steps.has_calls or (with_names and steps.names):
            for address, record in journals.of_kinds(_unpacker(core, db, 0), db, run, Started).each(STARTED):
                met.names.update(steps.names.get(address.step, ()))
                if record.child:
                    descendants.append(record.child)
        for stored in list(journal.of_kinds(db, run, codec.tags_of(Ended))) if steps.requests else ():
            if not is_in_clear(stored[2]) and Address(*stored[:2]).step in steps.requests:
                headers = _headers(core, db, stored)
                met.headers.update((name, str(headers[name])) for name in filter(is_credential_header, headers))
    return met


class _Steps(NamedTuple):
    names: dict[str, list[str]]  # the names of the secrets that each step reads, by the step's id
    requests: set[str]  # the ids of those that are `http`
    has_calls: bool


@lru_cache(maxsize=1024)
def _steps(workflow: Workflow) -> _Steps:
    steps = ways(workflow).steps()
    actions = [step for step in steps if isinstance(step, Action)]
    return _Steps(
        {
            step.id: [*map("".join, _READ.findall(encode(step.params.source).decode()))]
            for step in actions
            if step.shown_params is not None
        },
        {step.id for step in actions if step.action == "http"},
        any(isinstance(step, Call) for step in steps),
    )


def _headers(core: TxCore, db: Db, stored: codec.Row, largest: int | None = 0) -> dict[str, Json]:
    """The headers of an `http` step's reply, from its output or its error's details. A large body is left unread."""
    (ended,) = journals.entries(_unpacker(core, db, largest), [stored]).values()
    reply = ended.error.details if type(ended) is Ended and ended.error else ended.value
    if not (isinstance(reply, dict) and isinstance(headers := reply.get("headers", {}), dict)):
        return {}
    return _headers(core, db, stored, None) if largest == 0 and "$omitted" in reply | headers else headers


def _unpacker(core: TxCore, db: Db, largest: int | None) -> WaryUnpacker:
    return WaryUnpacker(core.vault, db, core.vault.sensitive, largest, spared=type(None))
