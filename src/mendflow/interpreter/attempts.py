"""An action's attempts, and the rule that one with an unknown outcome is repeated only if it is idempotent."""

from contextvars import copy_context

import msgspec

from mendflow.base import bulky
from mendflow.base.context import Context, Pending, uuid_of
from mendflow.base.errors import Failed, Failure, Unavailable
from mendflow.base.thread_turns import in_turn
from mendflow.base.values import Json, decode, new_id
from mendflow.definition.builtins import sends_key
from mendflow.definition.tree import Action
from mendflow.interpreter import admission, cleanup, doubts, effects, keys, pending, retry, verification
from mendflow.interpreter.frames import Frame, Result, Unwind
from mendflow.interpreter.host import Executor
from mendflow.interpreter.runner import AttemptRunner
from mendflow.interpreter.step_context import StepContext
from mendflow.interpreter.tasks import Suspend
from mendflow.interpreter.walk import Walk
from mendflow.journal.fields import ANSWER, CARRY, ENDED, STARTED, attempt
from mendflow.journal.records import Answer, Doubt, Ended, Started

MOST_CRASHES = 3

_CRASH = Failure("CrashError", "The process ended in the middle of the attempt", "server", outcome_unknown=True)
_CUT_OFF = Failure("CancelledError", "An attempt was cut off", "cancelled", outcome_unknown=True)
_NOT_REPEATED = "It may have taken effect, so it is not tried again"
_ADVICE = "; if repeating it is safe, set `idempotent: true`, or else add a `verify` that finds out"
_NOT_VERIFIED = ": its `verify` could not tell, and it does not have `idempotent: true`"
_KEY_EXPIRED = ": after 24 hours a service may have forgotten its key, so `idempotent: true` gives way to `verify`"


async def action(walk: Walk, frame: Frame[Action], step: Action) -> Result:
    """Tries the action until it has happened or fails for good. `verify` settles an outcome that stays unknown."""
    executor, carry = walk.host.executor(step), effects.carried(frame)
    try:
        params = effects.parameters(walk, frame, step, carry)
        data = await bulky.aside(walk.encoded, params, "input") if bulky.held else walk.encoded(params, "input")
    except Failed as failed:
        raise Failed(_without_parameters(walk, frame, failed.failure)) from None
    is_new = (started := frame.get(STARTED)) is None
    if started is None or started.reopened:
        shown = params if step.shown_params is None else effects.parameters(walk, frame, step, carry, shown=True)
        started = effects.begin(walk, frame, shown, carry) if started is None else _reopen(walk, frame, started, shown)
    attempts = _Attempts(walk, frame, step, executor, params, data, started, is_new)
    while True:
        if started.verifying is None:
            try:
                outcome = await attempts.carry_out()
            except Failed as failed:
                attempts.verify_or_fail(failed.failure)
            else:
                if type(outcome) is not Unwind:
                    return attempts.finish(outcome)
                if attempts.expendable or not attempts.can_verify():
                    return outcome
                attempts.verify_or_fail(attempts.last_error())
        answer = await attempts.verify()
        if answer.applied:
            return attempts.finish(answer.value)
        attempts.retry_or_fail(answer.doubt.error.but(outcome_unknown=False))


def _without_parameters(walk: Walk, frame: Frame[Action], error: Failure) -> Failure:
    """The step's error when its parameters cannot be computed, as when a secret is gone after a crash."""
    started = frame.get(STARTED)
    if started is None or started.since is None:
        earlier = started or frame.get(CARRY)
        return error.but(outcome_unknown=earlier is not None and earlier.unknown_since is not None)
    started.unknown_since = started.unknown_since or started.since
    key = uuid_of(keys.seed(walk.run_id, frame.address, started.salt))
    error = retry.note_failure(walk, frame, started, error.after(_CRASH).but(outcome_unknown=True), key=key)
    doubts.note(walk, frame, [Doubt(walk.run_id, frame.address, False, error)])
    return error


def _reopen(walk: Walk, frame: Frame[Action], started: Started, shown: Json) -> Started:
    if shown != started.value and started.unknown_since is None:
        started.salt = new_id()  # a person has mended this undo step's parameters
    started.value, started.reopened, started.vars = shown, False, walk.changed_vars()
    return frame.put(STARTED, started)


class _Attempts(msgspec.Struct, eq=False):
    """One entry into an action. All that must outlive a crash is in its `Started` record."""

    walk: Walk
    frame: Frame[Action]
    step: Action
    executor: Executor
    params: Json
    data: bytes  # the parameters as JSON, from which each attempt gets its own copy
    started: Started
    is_new: bool  # this entry made that record
    logs: list[Json] | None = None

    @property
    def key(self) -> str:
        """The idempotency key of all its attempts."""
        return uuid_of(keys.seed(self.walk.run_id, self.frame.address, self.started.salt))

    @property
    def idempotent(self) -> bool:
        return self.step.idempotent(self.params)

    @property
    def expendable(self) -> bool:
        """Whether a halt need not await it."""
        return self.idempotent and not self.step.undo and not self._is_reverted()

    def _is_reverted(self) -> bool:
        return not self.walk.workflow.auto_commit and cleanup.is_reverted(self.frame, self.params)

    # Attempts

    async def carry_out(self) -> Result:
        """Makes attempts until one gives an output or a halt comes. Raises `Failed` if no further one may follow."""
        walk, frame, started = self.walk, self.frame, self.started
        gate = walk.host.gate(self.step, self.params)
        if started.since is not None and started.pending is None:
            self._after_failure(_CRASH)
        while True:
            context = StepContext(walk, frame, started)
            if started.pending is None:
                may_wait = started.failures or gate is not None
                if may_wait and (halt := await admission.wait_until_ready(walk, frame, started, gate, self.expendable)):
                    return halt
                outcome = await self._attempt(context, self.is_new and not may_wait)
                if gate is not None and type(outcome) is not Unwind:
                    gate.report(outcome if type(outcome) is Failure else None)
                if type(outcome) is Pending:
                    started.pending, started.until, started.crashes = outcome.token, None, 0
                    frame.put(STARTED, started)
            if started.pending is not None:
                outcome = await pending.see_through(walk, frame, started, self.params, context, self.expendable)
            if context.logs:
                self.logs = context.logs
            if type(outcome) is not Failure:
                return outcome
            self._after_failure(outcome)

    async def _attempt(self, context: Context, just_entered: bool) -> Result | Failure | Pending:
        """Marks one attempt as started, and makes it once that is on disk."""
        walk, frame, started, host = self.walk, self.frame, self.started, self.walk.host
        if started.unknown_since is not None:
            if not self._is_repeatable():
                raise Failed(self.last_error())
            context.outcome_unknown, context.is_last = True, started.used + 1 >= self.step.retry.attempts
        params = decode(self.data) if len(self.data) <= bulky.BYTES else await in_turn(decode, self.data)
        queue = host.connections(self.step, self.params)
        turn = queue and queue.acquire(walk.run_id)
        if queue and turn and (halt := await admission.wait_for_connection(walk, frame, started, queue, turn)):
            return halt
        release, runner = None, AttemptRunner(walk, frame, started, self.executor, params, context, copy_context())
        del params  # the runner lets go of bulky ones early
        try:
            release = await host.quarantine() if started.crashes == MOST_CRASHES - 1 else None
            started.since = started.at if just_entered and not turn else host.now()
            frame.put(STARTED, started)
            await host.commit_then(runner.launch)  # its task goes first, so a quick attempt is over by now
            task = runner.task
            assert task is not None
            outcome: Result | Failure | Pending = (
                task.result() if task.done() else await runner.watch(task, self.expendable)
            )
            if type(outcome) is Unwind:
                self._note_unknown(_CUT_OFF)
            elif isinstance(outcome, Unavailable):  # the engine could not do its part, so it was no attempt
                started.since = None
                frame.put(STARTED, started)
                raise outcome
            return outcome
        except Suspend:
            if self.idempotent:  # no crash is held against it
                self._note_unknown(_CUT_OFF)
                started.since = None
            raise
        finally:
            if runner.close():
                runner.give_up(self.expendable)
            if queue is not None:
                admission.release_connection(walk, queue)
            if release is not None:
                release()

    def _after_failure(self, error: Failure) -> None:
        """Records a failed attempt. Returns if another is to follow."""
        started, began = self.started, self.started.since
        crashed = error.type == "CrashError" and error.kind == "server"
        started.crashes = started.crashes + 1 if crashed else 0
        if started.crashes == MOST_CRASHES:
            error = error.but(message=f"{error.message.rstrip('.')}, {MOST_CRASHES} times in a row")
        if started.unknown_since is not None:
            error = error.but(outcome_unknown=True)
        error = retry.note_failure(self.walk, self.frame, started, error, self.logs, self.key)
        self.logs = None
        started.used += not crashed
        if error.outcome_unknown:
            self._note_unknown(error, began)
            if not self._is_repeatable():
                raise Failed(error)
        self._schedule(error)

    def _schedule(self, error: Failure) -> None:
        if self.started.crashes == MOST_CRASHES:
            raise Failed(error)
        if not self.started.crashes:
            retry.schedule(self.walk, self.frame, self.started, error)

    def finish(self, output: Json) -> Json:
        """Records that the action has happened, and what a rollback then owes."""
        walk, frame = self.walk, self.frame
        ended = frame.put(ENDED, Ended(at=walk.host.now(), value=output, logs=self.logs))
        if walk.tally.doubts:
            doubts.settle(walk, frame)
        if self.step.undo:
            cleanup.owe_undo(walk, frame, self.step, ended)
        elif self._is_reverted():
            cleanup.owe(walk, frame, receipt=self.key)
        return output

    # Unknown outcomes

    def _note_unknown(self, error: Failure, began: float | None = None) -> None:
        started = self.started
        started.unknown_since = started.unknown_since or began or started.since or self.walk.host.now()
        self.frame.put(STARTED, started)
        if (doubt := self._doubt(error)).matters:
            doubts.note(self.walk, self.frame, [doubt])

    def _doubt(self, error: Failure) -> Doubt:
        step, frame, since = self.step, self.frame, self.started.unknown_since
        expires = since and since + doubts.KEY_LIFE if sends_key(step.action, self.params) else None
        error = error.but(step=step.id, path=frame.path, outcome_unknown=True, idempotency_key=self.key)
        return Doubt(self.walk.run_id, frame.address, self.idempotent, error, "", bool(step.undo), expires)

    def _is_repeatable(self) -> bool:
        return self._doubt(_CUT_OFF).is_repeatable(self.walk.host.now())

    def last_error(self) -> Failure:
        last = self.frame.get(attempt(self.started.failures))
        return last.error if last else _CUT_OFF

    def can_verify(self) -> bool:
        return self.step.verify is not None and self.started.unknown_since is not None

    def verify_or_fail(self, error: Failure) -> None:
        """Returns if the step's `verify` is to run next."""
        if not self.can_verify():
            raise Failed(self._final(error))
        self.started.verifying = error
        self.frame.put(STARTED, self.started)

    async def verify(self) -> Answer:
        """Runs the step's `verify`. Raises `Failed` if that cannot tell."""
        walk, frame, started = self.walk, self.frame, self.started
        assert started.verifying is not None
        error = started.verifying
        answer = await verification.find_out(walk, frame, self._doubt(error), str(started.failures))
        started.verifying = None
        frame.put(STARTED, started)
        if answer is None:
            raise Failed(self._final(error))
        answer.state, started.unknown_since = "used", None
        doubts.settle(walk, frame)
        return frame.put(ANSWER, answer)

    def retry_or_fail(self, error: Failure) -> None:
        """After `verify` has found that nothing happened. Returns if another attempt is to follow."""
        if self.frame.halted():
            raise Failed(error)
        try:
            self._schedule(error)
        except Failed as failed:
            raise Failed(self._final(failed.failure)) from None

    def _final(self, error: Failure) -> Failure:
        """The error that the step fails with."""
        if self.started.unknown_since is None:
            return error.but(idempotency_key=self.key)
        if not self._is_repeatable():
            why = _KEY_EXPIRED if self.idempotent else _NOT_VERIFIED if self.step.verify else _ADVICE
            why = "" if self.walk.workflow.source.get("fileless") else why
            error = error.but(message=f"{error.message.rstrip('.')}. {_NOT_REPEATED}{why}")
        self._note_unknown(error)
        return self._doubt(error).error
