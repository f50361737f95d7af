"""A conversion under way: the ids given out, the names in scope, and what there is to report."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from mendflow.base.values import Json
from mendflow.definition.checks.names import RESERVED
from mendflow.definition.expressions.expression import LITERALS
from mendflow.definition.placeholders import PREFIX, is_placeholder
from mendflow.definition.spelling import listed
from mendflow.importers.code import Code, Key, code, text_of
from mendflow.importers.credentials import Credentials, masked
from mendflow.importers.report import Note, Part
from mendflow.importers.source import Source

Step: TypeAlias = dict[str, Any]
Reader: TypeAlias = Callable[[Sequence[Key]], Code]  # gives a field of what the file knows by some name

_MOST_PARTS = 2000
_KEYWORDS = ("and", "or", "not", "in", "is", "if", "else")


def reader(whole: Code, fields: Mapping[str, Code] | None = None) -> Reader:
    """`fields` are those that lie elsewhere here than they did in the other system."""

    def read(keys: Sequence[Key]) -> Code:
        if fields and keys and isinstance(keys[0], str) and keys[0] in fields:
            return fields[keys[0]].at(*keys[1:])
        return whole.at(*keys)

    return read


def slug(text: str, separator: str = "_") -> str:
    plain = unicodedata.normalize("NFKD", masked(text[:200])).encode("ascii", "ignore").decode()
    return separator.join(re.findall(r"[A-Za-z0-9]+", plain))[:48].strip(separator)


@dataclass(slots=True)
class Loop:
    """Its item and index get names of their own only if a loop inside it reads them."""

    draft: "Draft"
    step: Step
    index_step: Step | None = None

    def item(self) -> Code:
        if self.draft.loops[-1] is self:
            return Code("item")
        if "as" not in self.step:
            self.step["as"] = self.draft.new_id(slug(self.step["id"]) + "_item")
        return Code(self.step["as"])

    def index(self) -> Code:
        if self.draft.loops[-1] is not self:
            self.index_step = self.index_step or {"id": self.draft.new_id(self.step["id"] + "_index"), "set": _INDEX}
            return Code(self.index_step["id"], kind="number")
        return _INDEX

    def body(self, steps: list[Step]) -> list[Step]:
        return [self.index_step, *steps] if self.index_step else steps


_INDEX = Code("index", kind="number")


@dataclass(slots=True)
class Unparsed:
    """A reply that the file leaves unparsed. `http` would decode it, so it matters how later steps read it."""

    source: str  # the module or task that asks for it
    step: str
    parameters: dict[str, Any]
    reads: int = 0
    uploads: int = 0  # the reads that only send it on

    def settle(self) -> str | None:
        """Keeps the bytes of a reply that is only sent on, or else says what may differ."""
        if self.reads > self.uploads:
            return (
                f"the reply of `{self.step}` is decoded if it is text, and JSON is written out again, so its spacing "
                "may differ; for the exact bytes, give that step `charset: binary` and read its `body` as a file"
            )
        if self.uploads:
            self.parameters["charset"] = "binary"
        return None


class Draft:
    def __init__(self, workflow: str, credentials: Credentials, callable: Collection[str]) -> None:
        self.workflow = workflow
        self.credentials = credentials
        self.callable = callable  # the workflows that a `call` may name
        self.parts: list[Part] = []
        self.names: dict[str, Reader] = {}
        self.loops: list[Loop | None] = []  # None where `item` may be of a loop further in
        self.hoisted: list[Step] = []  # placeholders for expressions, to go before the step that is being made
        self.preamble: list[Step] = []  # to go before all other steps
        self.settings: dict[str, str] = {}  # the `vars` that it reads, and what each is
        self.escaped: set[str] = set()  # the steps whose output may be text that is already escaped for JSON
        self.assigned: dict[str, tuple[Json, int]] = {}  # by the expression that reads it, with its depth in loops
        self.replies: dict[str, Unparsed] = {}  # by the expression that reads the body
        self.source = ""  # what is being converted
        self._notes: dict[str, Note] = {}  # by message
        self._ids = dict.fromkeys((*RESERVED, *LITERALS, *_KEYWORDS), 1)

    def new_id(self, wish: str) -> str:
        base = id = wish if re.fullmatch(r"[A-Za-z_][\w-]{0,99}(?<!-)", wish, re.ASCII) else slug(wish) or "step"
        if base[0].isdigit():
            base = id = f"step_{base}"
        while id in self._ids:
            self._ids[base] += 1
            id = f"{base}_{self._ids[base]}"
        self._ids[id] = 1
        return id

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is named inside is not visible afterwards."""
        names = self.names.copy()
        yield
        self.names = names

    @contextmanager
    def looping(self, step: Step) -> Iterator[Loop]:
        self.loops.append(loop := Loop(self, step))
        with self.scope():
            yield loop
        self.loops.pop()

    @contextmanager
    def converting(self, source: str) -> Iterator[None]:
        outer, self.source = self.source, masked(source)
        yield
        self.source = outer

    def account(self, origin: Source, became: str) -> None:
        if len(self.parts) == _MOST_PARTS:
            raise origin.refusal(f"the file is over the limit of {_MOST_PARTS:,} tasks or modules; split it")
        self.parts.append(Part(self.source, origin.line, became))

    def account_step(self, origin: Source, step: Step) -> None:
        self.account(origin, f"the step `{step['id']}`" + ", a placeholder" * is_placeholder(step.get("action", "")))

    def differs(self, message: str) -> None:
        self._note("differs", message)

    def webhook_path(self, suffix: str = "") -> str:
        """The path for a `webhook` trigger. It notes where that listens."""
        path = (slug(self.workflow, "-").lower() or "hook") + suffix
        self.differs(f"it listens at /hooks/<project>/{path}, and wants a bearer token unless `auth` is changed")
        return path

    def note_schedule(self) -> None:
        """Notes that the workflow has got a `schedule` trigger."""
        self.differs("the schedule is live as soon as the project is served; set `enabled: false` to hold it back")

    def dropped(self, message: str) -> None:
        self._note("dropped", message)

    def drop_rest(self, *origins: Source) -> None:
        if keys := [key for origin in origins for key in origin.rest()]:
            self.dropped(f"{listed(keys, len(keys))} is left out: the importer knows no use for it")

    def unknown(self, *origins: Source) -> list[Step]:
        """A placeholder for the parameters that were not read, as the step beside it would run without them."""
        if not (rest := {key: value for origin in origins for key, value in origin.rest().items()}):
            return []
        why = f"{listed(list(rest), len(rest))} has no equivalent; see to it in the next step, and remove this one"
        return [{"id": self.new_id("parameters")} | self.placeholder("parameters", rest, why)]

    def placeholder(self, name: str, parameters: Mapping[str, object], why: str) -> Step:
        self._note("placeholder", why)
        return {"action": PREFIX + (slug(name, ".") or "step"), "with": dict(parameters)}

    def stand_in(self, name: str, parameters: Mapping[str, object], why: str) -> Code:
        """A placeholder for a value."""
        self.hoisted.append({"id": self.new_id(slug(name))} | self.placeholder(name, parameters, why))
        return Code(self.hoisted[-1]["id"])

    def take_hoisted(self) -> list[Step]:
        hoisted, self.hoisted = self.hoisted, []
        return hoisted

    def call(self, workflow: object, input: object) -> Step:
        if isinstance(workflow, str):
            names = (workflow, workflow.rpartition("/")[2], slug(workflow))
            if not (found := next((name for name in names if name in self.callable), None)):
                why = f"it calls `{workflow}`, which the project lacks; import that, and make this step a `call` of it"
                return self.placeholder("call", {"workflow": workflow, "input": input}, why)
            workflow = found
        return {"call": workflow, "with": input}

    def assign(self, variable: Code, value: Json) -> None:
        """Keeps what a `set` step gives, for a URL or a message that reads it."""
        if isinstance(value, dict):
            for key, item in value.items():
                self.assign(variable.at(key), item)
        elif not isinstance(value, list):
            self.assigned[variable.text] = (value, len(self.loops))

    def uploaded(self, data: Code) -> None:
        """Records that a value is sent on as a file."""
        if reply := self.replies.get(data.text):
            reply.uploads += 1

    def settle_replies(self) -> None:
        """To be called once every read of a reply is known."""
        for reply in self.replies.values():
            if difference := reply.settle():
                with self.converting(reply.source):
                    self.differs(difference)

    def execution(self) -> Code:
        """Names this run. A redrive has a run id of its own, but keeps what `uuid()` gave."""
        if not self.preamble:
            self.preamble.append({"id": self.new_id("execution"), "set": Code("uuid()")})
        return Code(self.preamble[0]["id"])

    def notes(self) -> list[Note]:
        notes = [Note(note.kind, note.message, list(dict.fromkeys(note.sources))) for note in self._notes.values()]
        return sorted(notes, key=lambda note: ("placeholder", "dropped", "differs").index(note.kind))

    def _note(self, kind: Literal["placeholder", "dropped", "differs"], message: str) -> None:
        note = self._notes.setdefault(message, Note(kind, masked(message), []))
        note.sources += [self.source] if self.source else []


def filled(fields: Mapping[str, object]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def message(action: str, parameters: Mapping[str, object]) -> Step:
    """A message is tried once: ByteChef does so without `maxRetries`, and a Make handler hears the first failure."""
    return {"action": action, "with": filled(parameters), "retry": 1}


def seconds(amount: object, unit: str = "s") -> object:
    """A duration, from a number that may be computed."""
    number = code(amount).as_number()
    return f"{number.constant}{unit}" if isinstance(number.constant, int | float) else text_of((number, unit))


def accepted(redirects: bool, errors: bool) -> Code | None:
    """The statuses for an `http` step's `accept`. A redirect that is listed there is not followed."""
    return Code(f"range({300 if redirects else 400}, {600 if errors else 400})") if redirects or errors else None
