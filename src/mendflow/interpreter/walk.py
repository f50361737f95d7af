"""One walk over a workflow's tree, and the means that every kind of step shares."""

import itertools
import os
from collections.abc import Awaitable, Callable, Mapping

from mendflow.base.context import uuid_of
from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json, encode_exactly, iso
from mendflow.definition.expressions.expression import LINK
from mendflow.definition.expressions.template import Value
from mendflow.definition.tree import Steps, Template, Workflow
from mendflow.interpreter import links
from mendflow.interpreter.frames import Frame, Names, Result, T, Unwind, root_frame
from mendflow.interpreter.host import Host
from mendflow.interpreter.race import Race
from mendflow.interpreter.tasks import Tasks
from mendflow.journal.address import WORKFLOW
from mendflow.journal.directives import FAILING
from mendflow.journal.fields import ENDED, HALT, STARTED, TALLY, Field, drawn, site_of
from mendflow.journal.records import Choice, Drawn, Halt, Started, Tally
from mendflow.journal.scopes import ScopeRecords
from mendflow.secrets import copies

_CHANGING = frozenset({"run", "now", "uuid", "secrets", "vars", LINK})
_KEEP_VARS = frozenset({"action", "call", "wait_for"})  # a retry or a replay evaluates their expressions again
_ITEMS_PER_BREATH = 256
_RECORDS_PER_BREATH = 1000


class Walk:
    """The state that all steps of one walk share: the host, the workflow, the root frame and the tasks."""

    race: Race | None = None  # while a body that has waits is running
    served_at = 0.0  # when its last wait for a connection ended

    def __init__(
        self,
        host: Host,
        workflow: Workflow,
        run_id: str,
        given: dict[str, Json],
        records: ScopeRecords,
        sequence: Callable[["Walk", Frame, Steps], Awaitable[Result]],
    ) -> None:
        self.host = host
        self.workflow = workflow
        self.run_id = run_id
        self.sequence = sequence
        self.tasks = Tasks(host)
        self.tally: Tally = records.of(WORKFLOW).get(TALLY) or Tally()
        self.halts = False  # whether any frame was halted; most runs never have to look
        self._breath: Awaitable[None] | None = None
        self._items = 0
        self._seen_vars: Mapping[str, Json] | None = None
        self._changed_vars: dict[str, Json] | None = None
        names = Names(None, given)
        names["vars"] = workflow.vars
        for trigger in workflow.trigger_ids:
            names[trigger] = given["input"]
        self.root = root_frame(records, names)
        self.recall_halt(self.root)

    def render(self, frame: Frame, template: Template, site: str = "") -> Json:
        """Evaluates a template. `site` tells apart a frame's expressions, as each records its own `now()` and
        `uuid()`."""
        wanted = template.names
        names = frame.names if wanted.isdisjoint(_CHANGING) else self._with_changing(frame, wanted, site)
        value = template.render(names)
        if type(template) is Value and template.reads_headers:
            copies.guard(self.host.secrets, map(names.__getitem__, wanted), value)
        return value

    def _with_changing(self, frame: Frame, wanted: frozenset[str], site: str) -> Names:
        names = Names(frame.names, {"secrets": self.host.secrets})
        if "run" in wanted:
            names["run"] = self.host.facts | {"error_count": self.tally.errors}
        if "vars" in wanted:
            names["vars"] = self._vars_at(frame)
        if LINK in wanted:
            names[LINK] = lambda name, body: links.address(self.host, frame, links.field_of(name, body), name, body)
        if "now" in wanted or "uuid" in wanted:
            field = drawn(site)
            values = frame.get(field) or frame.put(field, Drawn(at=self.host.now(), seed=os.urandom(16).hex()))
            names.update(functions_of(values))
        return names

    def changed_vars(self) -> dict[str, Json] | None:
        """The entries of `vars` that now differ from those of the run's version. A step that starts records them."""
        if (current := self.host.vars) is not self._seen_vars:
            written = self.workflow.source["vars"]
            changed = {
                name: value
                for name, value in current.items()
                if name not in written
                or (value is not written[name] and encode_exactly(value) != encode_exactly(written[name]))
            }
            self._seen_vars, self._changed_vars = current, changed or None
        return self._changed_vars

    def vars_of(self, started: Started | None) -> dict[str, Json]:
        """The `vars` that a step started with, or else the current ones. A deleted entry stays for older runs."""
        changed = self.changed_vars() if started is None or started.reopened else started.vars
        written: dict[str, Json] = self.workflow.source["vars"]
        return written | changed if changed else written

    def _vars_at(self, frame: Frame) -> Mapping[str, Json]:
        if frame.role != "step" or frame.step.kind not in _KEEP_VARS:
            return self.vars_of(None)
        if (ended := frame.get(ENDED)) is not None and ended.error is None:
            return self.workflow.vars  # a redrive checks a finished step, and each replay must find the same
        return self.vars_of(frame.get(STARTED))

    def decide(self, frame: Frame, field: Field[Choice], condition: Template) -> bool:
        """Evaluates a condition and records the result, or returns the recorded one."""
        if (choice := frame.get(field)) is None:
            try:
                choice = Choice(value=bool(self.render(frame, condition, site_of(field))))
            except Failed as failed:
                choice = Choice(error=failed.failure)
            frame.put(field, choice)
        if choice.error is not None:
            raise Failed(choice.error)
        return bool(choice.value)

    def encoded(self, value: object, what: str) -> bytes:
        """Encodes an input or output. Raises `Failed` if it has no JSON form or is over the payload limit."""
        try:
            data = encode_exactly(value)
        except Exception as error:
            raise Failed(Failure("SerializationError", f"The {what} cannot be stored as JSON: {error}")) from None
        if len(data) > (limit := self.host.payload_limit):
            message = f"The {what} has {len(data):,} bytes, and limits.payload allows {limit:,}"
            raise Failed(Failure("PayloadTooLargeError", message, details={"size": len(data), "limit": limit}))
        return data

    def halt(self, unwind: Unwind, last_data: Json = None) -> Unwind:
        """Starts nothing new inside the target, and cuts its waits short. The first halt stands, unless it is weak."""
        target = unwind.target
        if target.halt is None or (target.halt.is_weak and unwind.directive in FAILING):
            target.halt = unwind
            self.halts = True
            record = Halt(directive=unwind.directive, error=unwind.error, origin=unwind.origin, value=last_data)
            target.put(HALT, record)
            self.tasks.wake()
        return target.halt

    def recall_halt(self, frame: Frame[T]) -> Frame[T]:
        """Restores the frame's recorded halt. A replay must know of it at once, or tasks would go further than
        before."""
        if (record := frame.get(HALT)) is not None:
            frame.halt = Unwind(frame, record.directive, record.error, record.origin, record.inherited)
            self.halts = True
        return frame

    def count(self) -> Tally:
        """The tally, to be changed by the caller."""
        return self.root.put(TALLY, self.tally)

    async def records_of(self, scope: str, *, written: bool = True) -> ScopeRecords:
        """The records of a scope inside a loop. They are read from the store unless none was `written`."""
        records = self.root.records.beside(scope)
        self._items += 1
        # A loop of pure or finished steps must not hog memory or the event loop, however many tasks it has.
        if self._items % _ITEMS_PER_BREATH == 0 or len(records.unwritten.changes) >= _RECORDS_PER_BREATH:
            self._breath = self.host.commit()
            await self._breath
        elif written and self._breath is not None:
            await self._breath  # or the loop's other tasks would replay their items in the same turn
        if written:
            records.fill(await self.host.load(scope))
        return records


def functions_of(values: Drawn) -> dict[str, Callable[[], str]]:
    """`now` and `uuid` for one expression."""
    count = itertools.count()
    return {"now": lambda: iso(values.at), "uuid": lambda: uuid_of(f"{values.seed}{next(count)}")}
