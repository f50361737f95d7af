"""What an error, or a request to stop, leads to. The values are stored, and shown in a run's `errors`."""

from enum import StrEnum


class Directive(StrEnum):
    """A handler names one of the first six; the engine gives the others."""

    RESUME = "resume"
    IGNORE = "ignore"
    BREAK = "break"
    COMMIT = "commit"
    ROLLBACK = "rollback"
    STOP = "stop"
    CATCH = "catch"
    CONTINUE = "continue"  # `continue_on_error`
    ESCAPE = "escape"  # the error leaves an aside, whose owner decides
    LATE = "late"  # the attempt failed after the run had begun to stop
    FINALIZE = "finalize"  # a `finalize` failed while an earlier error was ending its step
    VERIFY = "verify"  # a `verify` could not tell
    EXIT = "exit"
    LIMIT = "limit"  # a loop had more than its `max_errors`
    CANCEL = "cancel"
    ABANDON = "abandon"  # the parent stopped waiting


# The run goes on from the error as if the step had no effect, which ends any doubt about it.
GOING_ON = frozenset({Directive.RESUME, Directive.IGNORE, Directive.COMMIT, Directive.CATCH, Directive.CONTINUE})
# The error is listed in the run's `errors`.
HANDLED = GOING_ON | {Directive.BREAK, Directive.LATE, Directive.FINALIZE, Directive.VERIFY}
# The run cannot complete.
FAILING = frozenset({Directive.STOP, Directive.ROLLBACK, Directive.CANCEL, Directive.ABANDON})
