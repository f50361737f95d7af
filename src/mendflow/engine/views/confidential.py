"""What is left of a confidential run wherever it is shown: its course, and each error's type and step."""

import logging
from functools import cache
from typing import Any

from msgspec.structs import replace

from mendflow.api import views
from mendflow.base import context as attempt
from mendflow.base.errors import Failure
from mendflow.journal.records import Doubt, Outcome
from mendflow.store.packing import is_confidential

WITHHELD = "(confidential)"


def failure(error: Failure) -> Failure:
    return error.but(message=WITHHELD, details=None, stack=None, cause=error.cause and failure(error.cause))


def outcome(whole: Outcome) -> Outcome:
    """For a parent that is not confidential. The output is the child's answer to it, and stays."""

    def doubts(some: list[Doubt]) -> list[Doubt]:
        return [replace(doubt, error=failure(doubt.error)) for doubt in some]

    return replace(
        whole,
        error=whole.error and failure(whole.error),
        undo_error=whole.undo_error and failure(whole.undo_error),
        doubts=doubts(whole.doubts),
        parks=[replace(park, error=failure(park.error), doubts=doubts(park.doubts)) for park in whole.parks],
    )


def hide(run: views.Run) -> None:
    run.input = run.output = None
    run.edits = run.edits and None
    errors = [run.error, *run.errors]
    for step in run.steps or ():
        step.input = step.output = None
        errors += [step.error, *(each.error for each in step.attempts)]
        for each in step.attempts:
            each.logs = []
    for error in errors:
        while error is not None:
            error.message, error.details, error.stack = WITHHELD, None, None
            error = error.cause


@cache
def withhold_logs() -> None:
    """From now on, what the actions of confidential runs log reaches no handler."""
    make = logging.getLogRecordFactory()

    def record(*args: Any, **options: Any) -> logging.LogRecord:
        made, context = make(*args, **options), attempt.current.get(None)
        if context is not None and is_confidential(context.run_id):
            made.msg, made.args, made.exc_info = WITHHELD, None, None
        return made

    logging.setLogRecordFactory(record)
