"""The keys of a test file, each with its shape and its meaning."""

from datetime import UTC, datetime
from typing import get_args

from mendflow.api.views import Status
from mendflow.base.values import Json
from mendflow.definition.documents import Pointer
from mendflow.definition.model import ANY, DURATION, FLAG, NAME, TEXT
from mendflow.definition.shapes import Choice, Either, Key, ListOf, MapOf, Record, Report, Scalar


def moment(text: str) -> float:
    try:
        written = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("this is not a time; write one such as `2030-05-01T09:00Z`") from None
    return written.replace(tzinfo=written.tzinfo or UTC).timestamp()


def _one_outcome(reply: Json, at: Pointer, report: Report) -> None:
    if len(given := [key for key in ("output", "error", "status") if key in reply]) > 1:
        report((*at, given[1]), f"a reply has `{given[0]}` or `{given[1]}`, not both; list two replies for two calls")
    if "status" not in reply and ("body" in reply or "headers" in reply):
        report(at, "a reply with `body` or `headers` needs `status`, such as `status: 200`")


_TIMES = Scalar("a whole number from 1 to 10,000", (int,), lambda number: 1 <= number <= 10_000)
_COUNT = Scalar("a whole number", (int,), lambda number: number >= 0)
_NAMES = ListOf(NAME, "a list of names")
_WORD = Scalar("`ok`, `timeout`, `crash` or an error type", (str,), lambda text: text.split() == [text])
_ERROR = Record(
    "an error",
    {
        "type": Key(NAME, "What handlers match.", required=True),
        "message": Key(TEXT, "What went wrong."),
        "retryable": Key(FLAG, "Default: as the type usually is."),
        "details": Key(ANY, "Data for handlers."),
        "retry_after": Key(DURATION, "No retry comes sooner."),
        "outcome_unknown": Key(FLAG, "The call may have taken effect."),
        "bases": Key(_NAMES, "Other types that it matches: a Python exception's base classes."),
    },
)
_REPLY = Record(
    "a reply",
    {
        "output": Key(ANY, "What the action gives."),
        "error": Key(Either(_WORD, _ERROR), "What it raises."),
        "status": Key(Scalar("an HTTP status", (int,), lambda status: 200 <= status <= 599), "An HTTP reply."),
        "headers": Key(MapOf(Scalar("text or a number", (str, int))), "Of the HTTP reply."),
        "body": Key(ANY, "Of the HTTP reply."),
        "takes": Key(DURATION, "How long the call takes."),
        "times": Key(_TIMES, "How many calls in a row get this reply."),
    },
    rule=_one_outcome,
)
MOCKS = MapOf(Either(_WORD, _REPLY, ListOf(Either(_WORD, _REPLY), "a list of replies", filled=True)))
_MESSAGE = Record(
    "a message",
    {
        "name": Key(NAME, "What a `wait_for` waits for.", required=True),
        "body": Key(ANY, "The message."),
        "after": Key(DURATION, "How long after the run's start it is sent."),
    },
)
_ERROR_LIKE = Either(NAME, MapOf(ANY))
_STEP_STATUS = Choice("completed", "failed", "skipped", "cancelled", "undone", "waiting", "not-reached")
_EXPECT = Record(
    "`expect`",
    {
        "status": Key(Choice(*get_args(Status)), "Default: `completed`, or `failed` if an `error` is expected."),
        "output": Key(ANY, "The run's output, exactly."),
        "labels": Key(MapOf(TEXT), "The run's labels, exactly."),
        "error": Key(_ERROR_LIKE, "The run's error: its type, or some of its fields."),
        "errors": Key(ListOf(_ERROR_LIKE), "The errors that the run went on from."),
        "steps": Key(MapOf(_STEP_STATUS), "Some steps' statuses, by path."),
        "calls": Key(Either(_NAMES, MapOf(_COUNT)), "Every call in order, or how often some actions were called."),
        "with": Key(MapOf(MapOf(ANY)), "Some parameters of an action's last call."),
        "undone": Key(_NAMES, "The steps that were undone, latest first."),
        "in_doubt": Key(_NAMES, "The actions that open incidents list as in doubt."),
        "handlers": Key(_NAMES, "The error workflows that were started."),
        "told": Key(_NAMES, "The error workflows, notifications and messenger steps that told someone."),
        "incidents": Key(Either(_COUNT, ListOf(MapOf(ANY))), "How many incidents there were, or some of their fields."),
    },
)
_SHARED = {
    "workflow": Key(NAME, "The workflow's id. Default: the file's name."),
    "input": Key(ANY, "The run's input."),
    "mocks": Key(MOCKS, "By step id, path or action: a reply, or one for each call, of which the last repeats."),
    "messages": Key(ListOf(_MESSAGE), "Signals to send to the run."),
    "secrets": Key(MapOf(TEXT), "Values for secrets. The others get stand-ins."),
    "datastore": Key(MapOf(MapOf(ANY)), "Records to begin with, by table and key."),
    "now": Key(Scalar("a time such as `2030-05-01T09:00Z`", (str,), moment), "When the run starts."),
}
_OWN = {"name": Key(TEXT, "What the test shows."), "expect": Key(_EXPECT, "What must come of the run.")}
TEST = Record("a test", _OWN | _SHARED)
TESTS = ListOf(TEST, "a list of tests, each after a `-`")
SUITE = Record(
    "a file of tests",
    _SHARED | {"tests": Key(TESTS, "Each starts from the keys above.", required=True)},
    elsewhere=dict.fromkeys(_OWN, "it belongs in one of the `tests`"),
)
