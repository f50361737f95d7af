"""A run from its first step to its outcome: the steps, then undo, then the workflow's `finalize`."""

import asyncio
from copy import copy
from typing import Literal

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json
from mendflow.definition.layout import ways
from mendflow.definition.tree import Action, Workflow
from mendflow.interpreter import cleanup, doubts, recollection, remainder, undo, verification
from mendflow.interpreter.frames import Unwind
from mendflow.interpreter.host import Host
from mendflow.interpreter.steps import sequence
from mendflow.interpreter.walk import FAILING, Walk
from mendflow.journal.records import Address, Outcome, Parked, PendingUndo, Reopened, Scope, Started
from mendflow.journal.scopes import Page

_STOPS = {
    "cancel": Failure("CancelledError", "The run was cancelled", "cancelled"),
    "abandon": Failure("CancelledError", "The run was stopped because its parent stopped waiting for it", "cancelled"),
}
_VERIFIED_AT_ONCE = 10


class Interpreter:
    """Walks one run, taking from the journal whatever was done before. Its methods raise `Suspend` to pause."""

    def __init__(self, host: Host, workflow: Workflow, run_id: str, given: dict[str, Json], page: Page) -> None:
        self._walk = Walk(host, workflow, run_id, given, page, sequence)
        self._page = page
        self.tasks = self._walk.tasks
        self.deadline: float | None = None

    @property
    def errors(self) -> int:
        return self._walk.tally.errors

    def stop(self, request: Literal["cancel", "abandon"]) -> None:
        self._interrupt(request, _STOPS[request])

    def _interrupt(self, directive: str, error: Failure) -> None:
        if ":outcome" not in self._page:
            self._walk.halt(Unwind(self._walk.root, directive, error), self._walk.root.last_data())

    async def run(self) -> Outcome:
        walk, workflow, page = self._walk, self._walk.workflow, self._page
        scope = page[":focus"].scope if ":focus" in page else Scope()
        whole = scope.step is None
        begins = walk.root.halt is None or walk.root.halt.inherited
        if (workflow.timeout or workflow.finalize) and "" not in page and begins:
            page.put("", Started(at=walk.host.now()))
        timer = self._start_timer()
        try:
            frame, steps = (walk.root, workflow.steps) if whole else await remainder.reach(walk, scope)
            result = await sequence(walk, frame, steps)
            result = walk.root.halt or result
        finally:
            if timer is not None:
                timer.cancel()
        self.deadline = None
        decided: Outcome = page.get(":outcome") or await self._decide(result, whole)
        finalizes = whole and workflow.finalize and "" in page
        if not decided.undo and not finalizes:
            return await self._conclude(decided)

        outcome = copy(page.put(":outcome", decided))
        if outcome.undo and (failure := await undo.roll_back(walk, workflow, None, outcome.error)):
            outcome.status, outcome.error, outcome.undo_error = "failed", failure, failure
        if finalizes:
            earlier = outcome.error or (result.error if isinstance(result, Unwind) and not result.inherited else None)
            if failure := await cleanup.finalize(walk, walk.root, workflow.finalize, earlier):
                outcome = Outcome(status="failed", error=failure, origin=Address("", "!finalize"))
        return await self._conclude(outcome)

    async def reopen(self, request: Reopened, current: Workflow) -> Outcome:
        """For a run that has ended: verifies the actions that are asked for, or undoes the steps marked as due."""
        outcome: Outcome = copy(self._page[":outcome"])
        id = self._page[":rollback"].value
        if request.verify:
            left = request.verify[::-1]
            await self.tasks.together([self._verify(left, current, id) for _ in left[:_VERIFIED_AT_ONCE]])
            return outcome
        outcome.undo_error = await undo.roll_back(self._walk, current, id, outcome.error)
        return await self._conclude(outcome)

    async def _verify(self, left: list[Address], current: Workflow, request: str) -> None:
        while left:
            address = left.pop()
            step = ways(current)[address.step][-1][0]
            assert isinstance(step, Action)
            frame = await recollection.frame_at(self._walk, address, step, current)
            doubted = frame.page.get(f"{address.key}:doubt")  # a rollback may have come first
            if doubted and (answer := await verification.find_out(self._walk, frame, doubted.doubts[0], request)):
                frame.page.put(f"{address.key}:answer", answer)

    def _start_timer(self) -> asyncio.TimerHandle | None:
        seconds = self._walk.workflow.timeout
        if seconds is None or "" not in self._page:
            return None
        self.deadline = self._page[""].at + seconds
        details = {"timeout_type": "run", "last_heartbeat": None}
        error = Failure("TimeoutError", f"The run took longer than {seconds:g}s", "timeout", details=details)
        directive = self._walk.workflow.on_failure
        if (left := self.deadline - self._walk.host.now()) > 0:
            return asyncio.get_running_loop().call_later(left, self._interrupt, directive, error)
        self._interrupt(directive, error)
        return None

    async def _decide(self, result: Json | Unwind, whole: bool) -> Outcome:
        walk = self._walk
        if not isinstance(result, Unwind):
            try:
                if whole and walk.workflow.output is not None:
                    result = walk.render(walk.root, walk.workflow.output)
                walk.encoded(result, "run's output")
            except Failed as failed:
                walk.halt(Unwind(walk.root, "stop", failed.failure), walk.root.last_data())
                return Outcome(status="failed", error=failed.failure)
            return Outcome(status="completed", value=result)
        if result.directive not in FAILING:
            return Outcome(status="completed")
        unsure = await doubts.standing(walk)
        if result.directive == "cancel" and unsure:
            origin = unsure[0].address if unsure[0].run == walk.run_id else None
            return Outcome(status="failed", error=unsure[0].error, origin=origin)
        return Outcome(
            status="cancelled" if result.directive in _STOPS else "failed",
            error=result.error,
            origin=result.origin,
            undo=result.directive in ("rollback", "cancel") and walk.tally.owes and not unsure,
        )

    async def _conclude(self, outcome: Outcome) -> Outcome:
        """Adds what the run leaves open."""
        walk, tally = self._walk, self._walk.tally
        if tally.doubts:
            outcome.doubts = await doubts.every(walk)
        if tally.owes:
            outcome.owes = any(owed.state in ("owed", "failed") for _, owed in await walk.host.find(PendingUndo))
        if tally.parks:
            parks = [park for _, record in await walk.host.find(Parked) for park in record.parks]
            outcome.parks = sorted(parks, key=lambda park: park.at)
        if outcome.status == "completed" and outcome.parks:
            outcome.status = "warning"
        return outcome
