"""Hides a confidential run's data wherever it is shown. Its steps and each error's type and step stay visible."""

from msgspec.structs import replace

from mendflow.actions import log_capture
from mendflow.api import views
from mendflow.base.errors import Failure
from mendflow.base.values import Json
from mendflow.interpreter import undo
from mendflow.journal.records import Doubt, Outcome
from mendflow.secrets import Vault
from mendflow.store.packing import is_confidential

WITHHELD = "(confidential)"


def failure(error: Failure) -> Failure:
    """The failure and its causes without their messages, details and stacks. That an undo has failed is kept."""
    details: Json = (
        {"failed_undos": WITHHELD} if error.type == "InconsistencyError" and undo.has_failed(error) else None
    )
    return error.but(message=WITHHELD, details=details, stack=None, cause=error.cause and failure(error.cause))


def outcome(whole: Outcome) -> Outcome:
    """A child's outcome with its errors hidden, for a parent that is not confidential. The output is kept."""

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
    """Removes the inputs, outputs, logs and error texts from a run's view, in place."""
    run.input = run.output = None
    run.edits = run.edits and None
    run.awaited_messages = run.awaited_messages and []  # a name may be computed from the data
    for message in run.unread_messages or ():
        message.body = None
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


def withhold_logs(vault: Vault) -> None:
    """Until the engine with this vault closes, what the actions of confidential runs log reaches no handler."""
    log_capture.withhold(vault, lambda run: WITHHELD if is_confidential(run) else None)
