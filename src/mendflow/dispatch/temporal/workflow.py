"""The Temporal workflow that stands for one run, under the run's id. Workers of different versions replay it."""

import asyncio
import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from mendflow.dispatch.temporal.messages import Offer, Rest

WORKFLOW, ACTIVITY, FIRST_ACTIVITY, SIGNAL = "MendflowRun", "advance", "begin", "wake"
TURNS_PER_HISTORY = 50  # so that another worker has little to replay

_FOR_EVER = timedelta(days=3650)
_WITHOUT_LIMIT = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))


@workflow.defn(name=WORKFLOW)
class RunWorkflow:
    """Schedules an activity whenever its run is due. An extra one is harmless, as it must first claim the run."""

    @workflow.init
    def __init__(self, lease: float, offer: Offer | None) -> None:
        self._offer = offer  # the latest offer that no activity has been started for

    @workflow.signal(name=SIGNAL)
    def wake(self, offer: Offer) -> None:
        """The signal that the run is due."""
        self._offer = offer

    @workflow.run
    async def run(self, lease: float, offer: Offer | None) -> None:
        """Alternates between advancing the run and sleeping, until the run ends or the history is long."""
        for turn in range(TURNS_PER_HISTORY):
            rest = (turn == 0 and await self._begin(offer)) or await self._turn(lease)
            if rest.seconds is None and self._offer is None:
                return
            if rest.seconds and self._offer is None:
                with contextlib.suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._offer is not None, timeout=rest.seconds)
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(args=[lease, self._offer])

    async def _begin(self, offer: Offer | None) -> Rest | None:
        """Tries the run in a local activity, which costs Temporal half as much and is enough for most runs."""
        if offer is None or offer.queue is not None or offer != self._offer:
            return None
        self._offer = None
        with contextlib.suppress(FailureError):
            rest: Rest = await workflow.execute_local_activity(
                FIRST_ACTIVITY,
                workflow.info().workflow_id,
                result_type=Rest,
                start_to_close_timeout=timedelta(minutes=1),
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
            return rest
        return None

    async def _turn(self, lease: float) -> Rest:
        offer, self._offer = self._offer, None
        activity = workflow.start_activity(
            ACTIVITY,
            workflow.info().workflow_id,
            result_type=Rest,
            task_queue=offer.queue if offer else None,
            start_to_close_timeout=_FOR_EVER,
            heartbeat_timeout=timedelta(seconds=lease),
            retry_policy=_WITHOUT_LIMIT,
        )
        # A new offer means that the store has given up on this activity, which it knows before a heartbeat is missed.
        await workflow.wait_condition(
            lambda: (
                activity.done() or self._offer not in (None, offer) or workflow.info().is_continue_as_new_suggested()
            )
        )
        activity.cancel()
        (outcome,) = await asyncio.gather(activity, return_exceptions=True)
        if outcome == Rest(None) and self._offer == offer:  # it was only offered twice
            self._offer = None
        return outcome if isinstance(outcome, Rest) else Rest(0)
