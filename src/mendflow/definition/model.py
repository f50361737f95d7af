"""The file formats: every key of a workflow and of `mendflow.yaml`, with its shape and its meaning."""

import re
from collections.abc import Callable
from typing import get_args

from mendflow.base.values import Json
from mendflow.definition.compile import INCIDENT_KINDS, STEP_KINDS, is_computed
from mendflow.definition.cron import cron
from mendflow.definition.documents import Pointer
from mendflow.definition.origins import origin
from mendflow.definition.settings import CHANNELS
from mendflow.definition.shapes import INVALID, Choice, Either, Key, ListOf, MapOf, Record, Report, Scalar, Shape
from mendflow.definition.spelling import listed, nearest, quoted, suggest
from mendflow.definition.tree import Directive
from mendflow.definition.units import duration, percentage, rate, size, time_zone

EVENTS = ("JOB_FAILED", "JOB_WARNING", "JOB_COMPLETED", "JOB_CANCELLED", "GROUP_OPENED", "GROUP_RESOLVED")
UNREADABLE_STEP = {"set": None}


def _matching(wanted: str, pattern: str) -> Scalar:
    return Scalar(wanted, (str,), lambda text: bool(re.fullmatch(pattern, text)), {"pattern": f"^(?:{pattern})$"})


def _at_least(least: int, whole: bool = True) -> Scalar:
    wanted = f"a {'whole ' * whole}number of at least {least}"
    return Scalar(wanted, (int,) if whole else (int, float), lambda number: least <= number < 2**63, {"minimum": least})


def _unit(wanted: str, verify: Callable[[Json], object]) -> Scalar:
    return Scalar(wanted, (str, int, float), verify)


def _cron(text: str) -> None:
    from datetime import datetime

    from cronsim import CronSim, CronSimError

    try:
        next(CronSim(cron(text), datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        reason = str(error).lower() or "it never comes"
        raise ValueError(f"{quoted(text)} is not a schedule ({reason}); write one such as `0 9 * * MON-FRI`") from None


ANY = Shape()
TEXT = Scalar("text", (str,))
NAME = Scalar("a name", (str,), lambda text: bool(text.strip()), {"minLength": 1})
FLAG = Scalar("`true` or `false`", (bool,))
ID = _matching("a name of letters, digits, `_` and `-` that starts with a letter or `_`", r"[A-Za-z_][\w-]*")
COUNT = _at_least(1)
CONDITION = Scalar("a condition such as `input.total > 100`", (str, bool), stand_in=True)
DURATION = _unit("a duration such as `30s`", duration)
PERIOD = _unit("a duration above zero, such as `30s`", lambda value: duration(value) > 0)
LIMIT = _unit("a duration above zero, or `none`", lambda value: value == "none" or duration(value) > 0)
WAIT = _unit("a duration or an expression", lambda value: is_computed(value) or duration(value))
RATE = _unit("a rate such as `10/s`", rate)
PERCENTAGE = Scalar("a percentage such as `10%`", (str,), percentage)
SECRET = _matching("a secret's name, such as `HOOK_KEY`", r"\w+")
ERROR_TYPE = _matching("an error type such as `ConnectionError`", r"[^{,]+")
ERROR_TYPES = Either(ListOf(ERROR_TYPE, "a list of error types", filled=True), ERROR_TYPE)
ACTION = _matching("a built-in action's name or `module:function`", r"[^\s:{}/]+(:[^\s:{}/]+)?")

_BACKOFF = {
    "attempts": Key(COUNT, "How many times in all. Default: 3, if the step has `retry` at all."),
    "delay": Key(DURATION, "The first wait. Default: 1s."),
    "backoff": Key(_at_least(1, whole=False), "Each wait is this many times the one before. Default: 2."),
    "max_delay": Key(DURATION, "The longest wait. Default: 100 times `delay`."),
    "jitter": Key(_at_least(0, whole=False), "Up to this share of a wait is added at random. Default: 0.1."),
}
_RETRY = {
    "errors": Key(ERROR_TYPES, "Retry these types and no others, even if they are not retryable."),
    "except": Key(Either(ListOf(ERROR_TYPE, "a list of error types"), ERROR_TYPE), "Never retry these types."),
    "when": Key(CONDITION, "Retry only if this holds; it sees `error`.", may_be_empty=False),
}
_TIMEOUTS = {
    "attempt": Key(LIMIT, "For one attempt. Default: 60s for `http`, 1h for other actions."),
    "heartbeat": Key(LIMIT, "For the gap between two heartbeats."),
    "queue": Key(LIMIT, "For the wait for a slot or an open circuit."),
    "total": Key(LIMIT, "For all attempts and the waits between them."),
}
_POLICY = {
    "retry": Key(Either(COUNT, Record("`retry`", _BACKOFF | _RETRY)), "How often to try, and how long to wait."),
    "timeout": Key(Either(LIMIT, Record("`timeout`", _TIMEOUTS)), "Time limits; one duration limits each attempt."),
}
_IDEMPOTENT = {"idempotent": Key(FLAG, "It is safe to run again when nobody knows whether an attempt took effect.")}
DEFAULTS = Key(Record("`defaults`", _POLICY | _IDEMPOTENT), "For the actions that do not set their own.")


class _Step(Shape):
    """A step is told by its kind, which decides what other keys it may have."""

    types = (str, dict)
    wanted = "a step, such as `{action: log}`"
    stand_in = UNREADABLE_STEP

    def clean_typed(self, value: Json, at: Pointer, report: Report) -> Json:
        if isinstance(value, str):
            return ACTION.clean(value, at, report)
        kinds = [key for key in value if key in STEPS]
        if len(kinds) > 1:
            remedy = "write `when` for a condition" if "if" in kinds else "make a step of each"
            report((*at, kinds[1]), f"a step has exactly one kind, but this one has {listed(kinds)}; {remedy}")
            kind = next(kind for kind in STEP_KINDS if kind in kinds)
            value = {key: item for key, item in value.items() if key in STEPS[kind].keys or key not in _STEP_KEYS}
        elif not (kind := next(iter(kinds), "") or self.guess(value, at, report)):
            return self.unreadable(value)
        cleaned = STEPS[kind].clean(value, at, report)
        return self.unreadable(value) if cleaned is INVALID else cleaned

    def guess(self, value: Json, at: Pointer, report: Report) -> str:
        unknown = [key for key in value if key not in _STEP_KEYS]
        if kind := next(filter(None, (nearest(key, STEPS, 0.75) for key in unknown)), None):
            return kind
        for key in unknown:
            report((*at, key), f"a step has no key {quoted(key)}{suggest(key, _STEP_KEYS, 'its keys are')}")
        report(at, f"this step has no kind; give it one of {listed(STEP_KINDS)}")
        return ""

    def unreadable(self, value: Json) -> Json:
        """Keeps the id, so that the steps which read it are not reported too."""
        return UNREADABLE_STEP | ({"id": value["id"]} if isinstance(value.get("id"), str) else {})

    def schema(self) -> dict[str, Json]:
        return {"$ref": "#/$defs/step"}


STEP_LIST = ListOf(_Step(), "a list of steps, each after a `-`")


def _handler_rule(handler: Json, at: Pointer, report: Report) -> None:
    for key, directive in (("output", "resume"), ("redrive", "break")):
        if key in handler and handler.get("then") != directive:
            report((*at, key), f"a handler's `{key}` works only with `then: {directive}`; set that, or remove `{key}`")


def _on_error(then_required: bool) -> Key:
    directive = Choice(*get_args(Directive))
    directive.stand_in = "ignore"
    keys = {
        "errors": Key(ERROR_TYPES, "The error types that it takes. Default: all.", may_be_empty=False),
        "when": Key(CONDITION, "It takes the error only if this holds; it sees `error`.", may_be_empty=False),
        "steps": Key(STEP_LIST, "The route: steps that run at the point of failure."),
        "then": Key(directive, "What happens after the route. On a step the default is `ignore`.", then_required),
        "output": Key(ANY, "With `resume`: what the failed step gives. Default: the route's output."),
        "redrive": Key(Either(COUNT, Record("`redrive`", _BACKOFF)), "With `break`: redrive automatically."),
    }
    record = Record("a handler of the whole workflow" if then_required else "a handler", keys, rule=_handler_rule)
    handlers = ListOf(Either(directive, record, stand_in="ignore"), "a list of handlers")
    shape = Either(directive, record, handlers)
    return Key(shape, "A directive, a handler, or a list of handlers of which the first that matches is used.")


def _if_rule(step: Json, at: Pointer, report: Report) -> None:
    if "then" not in step and "else" not in step:
        report(at, "an `if` step needs `then`: the steps to run")


_FINALIZE = Key(STEP_LIST, "Steps that run at the end, however it ends; they see `error`.")
_UNDO = Key(STEP_LIST, "Steps that take this one back in a rollback; they see its output.")
_VERIFY_STEPS = ListOf(STEP_LIST.item, "a list of steps, each after a `-`", filled=True)
_VERIFY_KEYS = {
    "steps": Key(_VERIFY_STEPS, "The last one gives the action's output if it happened, and null if not.", True),
    "after": Key(DURATION, "The wait for a request that may still be on its way. Default: 10s."),
}
_REMIND_KEYS = {
    "every": Key(PERIOD, "The time before the first reminder, and between reminders.", True),
    "steps": Key(_VERIFY_STEPS, "What a reminder does. If they fail, the wait raises ReminderError.", True),
}
_VERIFY = Key(
    Either(_VERIFY_STEPS, Record("`verify`", _VERIFY_KEYS)),
    "Steps that find out whether an attempt took effect when nobody knows; they see `error`.",
)
_COMMON = {
    "id": Key(ID, "The name by which later steps read this one's output."),
    "name": Key(TEXT, "A label for people."),
    "when": Key(CONDITION, "If this is false, the step is skipped and gives null.", may_be_empty=False),
    "on_error": _on_error(then_required=False),
    "continue_on_error": Key(FLAG, "After an error, give null and go on to the next step."),
    "finalize": _FINALIZE,
}
_ROUTE = Record(
    "a route",
    {
        "when": Key(CONDITION, "The route runs if this holds. Default: always.", may_be_empty=False),
        "steps": Key(STEP_LIST, "The route's steps.", required=True),
        "fallback": Key(FLAG, "It runs only if no other route matched."),
        "name": Key(TEXT, "A label for people."),
    },
    stand_in={"steps": []},
)
_ERROR = Record(
    "`fail`",
    {
        "type": Key(NAME, "The type that handlers match. Default: WorkflowError."),
        "message": Key(TEXT, "What went wrong."),
        "details": Key(ANY, "Data for handlers."),
    },
)
_PARAMETERS = Either(MapOf(ANY), _matching("one expression that gives a map", r"(\{\{|\$\{)[\s\S]*\}"))
_KINDS: dict[str, tuple[Shape, str, dict[str, Key]]] = {
    "action": (
        ACTION,
        "Calls a built-in action or a Python function.",
        {
            "with": Key(_PARAMETERS, "The parameters."),
            **_POLICY,
            **_IDEMPOTENT,
            "undo": _UNDO,
            "verify": _VERIFY,
            "isolate": Key(FLAG, "Run it in a child process, which a timeout kills."),
            "cost": Key(_at_least(0, whole=False), "What each attempt adds to the monthly cost. Default: 1."),
        },
    ),
    "set": (ANY, "Computes a value.", {}),
    "if": (
        CONDITION,
        "Runs `then` or `else`.",
        {"then": Key(STEP_LIST, "Run if the condition holds."), "else": Key(STEP_LIST, "Run if it does not.")},
    ),
    "group": (STEP_LIST, "Runs steps under one handler or `finalize`.", {}),
    "try": (
        STEP_LIST,
        "Runs steps, and abandons them all for `catch` if one fails.",
        {
            "catch": Key(STEP_LIST, "Run after an error; they see `error`."),
            "catch_when": Key(CONDITION, "Catch only if this holds; it sees `error`.", may_be_empty=False),
        },
    ),
    "router": (ListOf(_ROUTE, "a list of routes"), "Runs every route that matches, in order.", {}),
    "for_each": (
        ANY,
        "Runs `steps` for each item of a list.",
        {
            "steps": Key(STEP_LIST, "They see `item` and `index`.", required=True),
            "as": Key(_matching("a name of letters, digits and `_`", r"[A-Za-z_]\w*"), "A second name for `item`."),
            "concurrency": Key(COUNT, "How many items run at once. Default: 1."),
            "max_errors": Key(Either(_at_least(0), PERCENTAGE), "Stop when more items were ignored or parked."),
        },
    ),
    "parallel": (STEP_LIST, "Runs each step at once, as a branch.", {}),
    "repeat": (
        STEP_LIST,
        "Runs these steps in rounds; they see `previous`.",
        {
            "until": Key(CONDITION, "Tested after each round; it sees the round's steps.", may_be_empty=False),
            "max": Key(COUNT, "More rounds than this are an error. Default: 10,000."),
        },
    ),
    "call": (
        NAME,
        "Starts another workflow as a child run.",
        {
            "with": Key(ANY, "The child's input."),
            "wait": Key(FLAG, "Wait for the child and give its output. Default: true."),
            **_POLICY,
            "undo": _UNDO,
        },
    ),
    "sleep": (WAIT, "Waits, also across restarts.", {}),
    "wait_for": (
        NAME,
        "Waits for a message of this name.",
        {
            "steps": Key(STEP_LIST, "They see `message`, and reject it by failing."),
            "timeout": Key(WAIT, "Raise TimeoutError after this long."),
            "remind": Key(Record("`remind`", _REMIND_KEYS), "Steps that run at intervals until the wait ends."),
        },
    ),
    "fail": (Either(TEXT, _ERROR), "Raises an error.", {}),
    "exit": (Choice("route", "loop", "workflow"), "Ends the innermost route or loop, or the run, without error.", {}),
}
_STEP_KEYS = [*dict.fromkeys([*_KINDS, *_COMMON, *(key for _, _, keys in _KINDS.values() for key in keys)])]
_OWNERS = {key: [kind for kind, (_, _, keys) in _KINDS.items() if key in keys] for key in _STEP_KEYS}
STEPS = {
    kind: Record(
        f"{'an' if kind[0] in 'aei' else 'a'} `{kind}` step",
        {kind: Key(shape, description, required=True), **keys, **_COMMON},
        rule=_if_rule if kind == "if" else None,
        elsewhere={key: f"it belongs on {listed(kinds)} steps" for key, kinds in _OWNERS.items() if kinds},
    )
    for kind, (shape, description, keys) in _KINDS.items()
}


def _hmac_rule(hmac: Json, at: Pointer, report: Report) -> None:
    for key in ("hash", "encoding", "prefix"):
        if key in hmac and "style" in hmac:
            report((*at, key), f"`{key}` goes with `header`; a `style` has its own")


_SECRET_NAME = {"secret": Key(SECRET, "The name of the secret that holds the key.", required=True)}
_HEADER = _matching("a header's name, such as `X-Signature`", r"[A-Za-z0-9_-]+")
_HMAC = {
    "style": Key(Choice("github", "shopify", "slack", "standard", "stripe", "svix", "twilio"), "Whose way of signing."),
    "header": Key(_HEADER, "Instead of `style`: the header that holds a plain HMAC of the body."),
    "hash": Key(Choice("sha1", "sha256", "sha384", "sha512"), "With `header`. Default: sha256."),
    "encoding": Key(Choice("hex", "base64"), "With `header`. Default: hex."),
    "prefix": Key(TEXT, "With `header`: what stands before the HMAC, such as `sha256=`."),
}
_TOKEN = {"header": Key(_HEADER, "The header that holds it, such as `X-Gitlab-Token`.", required=True)}
_METHODS = ListOf(Choice("POST", "PUT", "PATCH", "DELETE", "GET", "HEAD"), "a list of methods", filled=True)
_AUTH = {
    "hmac": Key(Record("`hmac`", _HMAC | _SECRET_NAME, ("style", "header"), _hmac_rule), "The sender signs the body."),
    "token": Key(Record("`token`", _TOKEN | _SECRET_NAME), "The sender gives the secret itself in a header."),
    "bearer": Key(Record("`bearer`", _SECRET_NAME), "The sender gives this hook's own token."),
}
_WEBHOOK = {
    "path": Key(_matching("a path such as `orders`", r"/?[\w~-][\w.~-]*(/[\w~-][\w.~-]*)*/?"), "Its address.", True),
    "key": Key(TEXT, "An expression; a delivery with the same key starts no second run."),
    "auth": Key(Either(Choice("bearer", "none"), Record("`auth`", _AUTH, (*_AUTH,))), "Default: a bearer token."),
    "methods": Key(_METHODS, "The HTTP methods that start a run. Default: [POST]."),
    "wait": Key(FLAG, "Answer with the run's output."),
}
_BEARER = Record("`auth`", {"bearer": Key(Record("`bearer`", _SECRET_NAME), "The caller gives this token.", True)})
_NEXUS = {
    "operation": Key(_matching("a name without `/`, such as `charge`", r"[^/]*[^/.\s][^/]*"), "Its name.", True),
    "auth": Key(Either(Choice("bearer", "none"), _BEARER), "Default: a bearer token."),
}
_SCHEDULE = {
    "cron": Key(Scalar("a cron schedule", (str,), _cron), "When it fires, such as `0 9 * * MON-FRI`."),
    "every": Key(PERIOD, "The time between two slots."),
    "timezone": Key(Scalar("a time zone", (str,), time_zone), "Such as `Europe/Berlin`. Default: UTC."),
    "catchup": Key(DURATION, "Slots missed within this time still run. Default: 1h."),
    "overlap": Key(Choice("skip", "queue", "allow"), "What a slot does while the last one runs. Default: skip."),
    "expect_within": Key(PERIOD, "A slot that has not succeeded in this time opens an incident."),
}
_THROTTLE = {
    "every": Key(PERIOD, "One run at once, and one summary when this time is over.", required=True),
    "by": Key(Choice("group", "workflow", "all"), "What is counted together. Default: group."),
}
_KIND_LIST = ListOf(Choice(*INCIDENT_KINDS), "a list of incident kinds", filled=True)
_ERROR_TRIGGER = {
    "watch": Key(Either(ListOf(NAME, "a list of workflows"), NAME), "`all`, or the workflows whose failures it hears."),
    "include_data": Key(FLAG, "False leaves the failed run's data out of the input. Default: true."),
    "kinds": Key(
        Either(_KIND_LIST, Choice("all", *INCIDENT_KINDS)),
        "The incidents that start it. Default: [failed, missed, overdue, stuck]; with a `call` or `redrive`, [failed].",
    ),
    "throttle": Key(Either(PERIOD, Record("`throttle`", _THROTTLE)), "Limits how often it starts."),
}
_TRIGGERS = {
    "webhook": Key(Record("`webhook`", _WEBHOOK), "An HTTP request starts a run."),
    "schedule": Key(Record("`schedule`", _SCHEDULE, ("cron", "every")), "The clock starts a run."),
    "error": Key(Record("the `error` trigger", _ERROR_TRIGGER, blank=True), "Another workflow's failure starts a run."),
    "nexus": Key(Record("`nexus`", _NEXUS), "Offers the workflow as a Nexus operation."),
}
_TRIGGER = Record("a trigger", _TRIGGERS | {"id": Key(ID, "A second name for `input`.")}, (*_TRIGGERS,), stand_in={})


def _debounce_rule(written: Json, at: Pointer, report: Report) -> None:
    if "max" in written and "period" in written and duration(written["max"]) < duration(written["period"]):
        report((*at, "max"), "`max` is shorter than `period`, so no run would wait for quiet; make it longer")


_KEY = {"key": Key(NAME, "An expression that gives each run's key, such as `{{ input.customer }}`.", required=True)}
_CONCURRENCY = Record("`concurrency`", _KEY | {"limit": Key(COUNT, "How many runs of one key at once.", required=True)})
_DEBOUNCE = {
    "period": Key(PERIOD, "The run begins after this long without another start.", required=True),
    "max": Key(PERIOD, "It begins at the latest this long after the first start. Default: no limit."),
}

WORKFLOW = Record(
    "a workflow",
    {
        "steps": Key(STEP_LIST, "What it does, in order.", required=True),
        "name": Key(TEXT, "A label for people. Default: the file's stem, which is the workflow's id."),
        "description": Key(TEXT, "What it is for."),
        "triggers": Key(ListOf(_TRIGGER, "a list of triggers, each after a `-`"), "What starts it."),
        "input": Key(Scalar("a JSON Schema", (dict, bool)), "A JSON Schema; input that fails it starts no run."),
        "defaults": DEFAULTS,
        "on_error": _on_error(then_required=True),
        "on_failure": Key(Choice("stop", "rollback"), "What an unhandled error does. Default: stop."),
        "finalize": _FINALIZE,
        "output": Key(ANY, "The run's output. Default: the last step's."),
        "timeout": Key(PERIOD, "The limit for a whole run; it cannot be caught."),
        "error_workflow": Key(NAME, "The workflow that handles its failures, `inherit` (the default) or `disabled`."),
        "auto_commit": Key(FLAG, "False: a rollback reverts its `datastore` writes too. Default: true."),
        "enabled": Key(FLAG, "False: its triggers do nothing. Default: true."),
        "expect_success_every": Key(PERIOD, "An incident opens when no run has succeeded for this long."),
        "concurrency": Key(Either(COUNT, _CONCURRENCY), "More runs than this queue, in all or for each `key`."),
        "sequential": Key(
            Either(FLAG, Record("`sequential`", _KEY)),
            "One run at a time, in order, and none while parked work is open; in all or for each `key`.",
        ),
        "debounce": Key(
            Record("`debounce`", _KEY | _DEBOUNCE, rule=_debounce_rule),
            "Starts with one key that come close together are one run, with the latest input.",
        ),
        "pause_after_failures": Key(COUNT, "This many failures in a row pause it."),
        "labels": Key(
            MapOf(Scalar("text or an expression", (str, int, float, bool)), ID),
            "What its runs are about, such as `order`. They are set at the start, and find a run and its incidents.",
        ),
        "confidential": Key(FLAG, "Its data is stored encrypted, and kept from views, logs and handlers."),
    },
    elsewhere={
        "id": "its id is the file's stem, and `name` gives it a label",
        "vars": "it belongs in mendflow.yaml",
        "retry": "it belongs on a step, or under `defaults`",
        "body": "a workflow in Python is a function with `@mendflow.workflow`, and needs no such file",
    },
    stand_in={"steps": []},
)

_IN_THE_BODY = {
    "steps": "the function calls its steps",
    "output": "the function returns it",
    "on_error": "use `try` and `except` in the function",
    "finalize": "use `try` and `finally` in the function",
}
PYTHON_WORKFLOW = Record(
    "a workflow",
    {name: key for name, key in WORKFLOW.keys.items() if name not in _IN_THE_BODY}
    | {"body": Key(TEXT, "Its function, as `module:function`.")},
    elsewhere={**WORKFLOW.elsewhere, **_IN_THE_BODY},
    stand_in={},
)


def _notification_rule(entry: Json, at: Pointer, report: Report) -> None:
    if not any(channel in entry for channel in CHANNELS):
        report(at, f"this notification goes nowhere; give it one of {listed(CHANNELS)}")


_LIMITS = {
    "start_rate": Key(RATE, "Faster starts are refused. Default: no limit."),
    "concurrency": Key(COUNT, "More runs than this queue. Default: 1,000."),
    "threads": Key(COUNT, "More `def` steps than this wait, in each process. Default: 40."),
    "queued": Key(_at_least(0), "Starts are refused while this many runs queue. Default: 1,000,000."),
    "monthly_cost": Key(_at_least(0, whole=False), "Starts are refused once a month's attempts cost this much."),
    "payload": Key(_unit("a size such as `32MB`", lambda value: size(value) > 0), "The largest input or output."),
    "retention": Key(PERIOD, "How long ended runs are kept. Default: 30d."),
}
_HOST = {
    "rate": Key(RATE, "The most requests that it gets."),
    "breaker": Key(FLAG, "Hold calls back while it keeps failing."),
}
_RULES = {
    "consecutive_failures": Key(COUNT, "This many runs failed in a row."),
    "failure_rate": Key(PERCENTAGE, "This share of the runs in `window` failed."),
    "slow_run": Key(PERIOD, "A run took longer than this."),
}
_RULE_TIMES = {
    "window": Key(PERIOD, "The time over which `failure_rate` is taken. Default: 1h."),
    "cooldown": Key(DURATION, "The least time between two messages. Default: 1h."),
}
_NOTIFICATION = Record(
    "a notification",
    {
        "events": Key(ListOf(Choice(*EVENTS), "a list of events", filled=True), "The events to tell of."),
        "rule": Key(Record("`rule`", _RULES | _RULE_TIMES, (*_RULES,)), "A pattern over several runs to tell of."),
        "workflows": Key(ListOf(NAME, "a list of workflows", filled=True), "Only for these. Default: all."),
        **{channel: Key(MapOf(ANY), f"Send it by {channel}; this may read `secrets`.") for channel in CHANNELS},
    },
    ("events", "rule"),
    _notification_rule,
    stand_in={},
)
_ADDRESS = Scalar("a host, `host:port` or `scheme://host:port`", (str,), lambda name: origin(name) is not None)

_HOOK = _matching("a name such as `app.boot:resources`", r"[\w.]+:[\w.]+")
_MODULE = _matching("a module's name, such as `shop.flows`", r"(?!.*\.py$)[\w-]+(\.[\w-]+)*")

SETTINGS = Record(
    "mendflow.yaml",
    {
        "name": Key(_matching("a name without `/` or `*`", r"[^/*]+"), "The project's name. Default: the folder's."),
        "error_workflow": Key(NAME, "The workflow that handles failures by default."),
        "vars": Key(MapOf(ANY), "Values that expressions read as `vars.NAME`."),
        "defaults": DEFAULTS,
        "public_url": Key(_matching("a URL such as `https://flows.example.com`", r"https?://[^\s{]+"), "For links."),
        "limits": Key(Record("`limits`", _LIMITS), "What the project admits and keeps."),
        "hosts": Key(MapOf(Record("a host", _HOST, blank=True), _ADDRESS), "The services that it calls."),
        "notifications": Key(ListOf(_NOTIFICATION, "a list of notifications"), "Who is told of what."),
        "watchers": Key(ListOf(NAME, "a list of projects"), "The projects whose error workflows may watch this one."),
        "modules": Key(ListOf(_MODULE, "a list of modules"), "Python modules that define workflows."),
        "lifespan": Key(_HOOK, "A context manager that each process enters before it runs steps."),
        "around_step": Key(_HOOK, "A context manager that is entered around each attempt of a Python function."),
    },
    blank=True,
    stand_in={},
)
