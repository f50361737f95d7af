"""What the proofs share: their size, and a lab that checks the three promises."""

import contextlib
import os
from collections import Counter

from support.lab import Crashed, Lab

from mendflow.store.database import StoreError

FULL = os.environ.get("MENDFLOW_PROOFS") == "full"
STRIDE = int(os.environ.get("MENDFLOW_PROOFS_STRIDE", "1"))  # a sweep tries only every so many writes
WENT_ON = ("resume", "ignore", "commit", "catch", "continue")  # the directives that end a doubt without an answer


def unknown(error):
    return error is not None and (error.outcome_unknown or unknown(error.cause))


class Witness(Lab):
    """Stands in for every action that would reach the outside, under its step's id."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.idempotent = set()
        self.crashes = 0

    def opened(self, engine):
        real = engine.core.executor

        def executor(step):
            async def stand_in(params, _):
                if step.idempotent(params):
                    self.idempotent.add(step.id)
                return await self.perform(step.id, params)

            return real(step) if step.action in ("datastore", "redrive") else stand_in

        engine.core.executor = executor

    def through_faults(self, command):
        """Gives a command, then drains until one process lives to see the end of all work."""
        for attempt in [command, *[lambda: self.drain(30)] * 10]:
            try:
                with contextlib.suppress(StoreError):
                    attempt()
                    if attempt is not command:
                        return
            except Crashed:
                self.crashes += 1
        raise AssertionError("The work never ended")

    def all_runs(self):
        async def command(engine):
            return [await engine.show(run.id) for run in reversed(await engine.runs())]

        return self.within(command)

    def assert_nothing_repeated(self, runs):
        """Only an idempotent action is called again after a success, and only if a cut-off attempt is on record."""
        cut_off = {
            step.id
            for run in runs
            for step in run.steps
            if step.status == "cancelled" or any(unknown(attempt.error) for attempt in step.attempts)
        }
        finished = Counter(call.key for call in self.log if call.finished)
        for call in self.log:
            name = call.label.partition("[")[0]
            assert finished[call.key] <= 1 or name in self.idempotent & cut_off, f"{call.label} ran twice"
