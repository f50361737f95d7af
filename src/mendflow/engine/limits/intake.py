"""Which runs this process takes: those whose Python it has, and none if it is not a worker.

Each process that takes runs lists its functions in the store. A run whose code no live process has is taken all the
same, so that it goes as far as it can and a `stuck` incident says what is missing.

A workflow that only an application has is left to it while it lives, even by a process that could import the function,
as its steps may need what the application has set up.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from mendflow.definition.tree import Action, Workflow
from mendflow.store import Store
from mendflow.store.database import Db, StoreError
from mendflow.store.queries import offered_actions, queues
from mendflow.store.queries.queues import Due
from mendflow.store.queries.runs import RunRow


class Intake:
    """`lacks` says whether the function that `module:function` names is missing here, without importing anything."""

    def __init__(self, project: str = "", lacks: Callable[[str], bool] = lambda _: False, worker: bool = True) -> None:
        self.is_worker = worker
        self.pauses = 0  # while there are any, it takes no run
        self.offered: frozenset[str] = frozenset()  # what other live processes have and this one lacks
        # A command sets this. It then leaves a run queued even if nobody has the code, and is told what is missing.
        self.on_passing_on: Callable[[str, frozenset[str]], None] | None = None
        self.foreign_bodies: Callable[[], Collection[str]] = tuple  # those of workflows that only an application has
        self._project = project
        self._lacks = lacks
        self._functions: dict[str, frozenset[str]] = {}  # by a workflow's version
        self._missing: dict[str, frozenset[str]] = {}
        self._dead: set[str] = set()
        self._foreign: set[str] = set()  # the versions of workflows that only an application has

    @property
    def is_open(self) -> bool:
        """Whether it takes any run now."""
        return self.is_worker and not self.pauses

    def takes_at_once(self, workflow: Workflow) -> bool:
        """Whether a new run may skip the queue, where `takes` would decide."""
        return self.is_open and not self._missing_for(workflow)

    def takes(self, db: Db, run: Due, workflow: Workflow) -> bool:
        """Whether this process may claim a due run."""
        if not (missing := self._missing_for(workflow)):
            return True
        if self._passes_on(run):
            return False
        offers = offered_actions.every(db, self._project)
        return not any(missing <= actions for owner, actions in offers.items() if owner not in self._dead)

    def passed_on(self, row: RunRow, workflow: Workflow) -> frozenset[str]:
        """What is missing, if that is why this command leaves a run in the queue."""
        return self._missing_for(workflow) if row.owner is None and self._passes_on(row) else frozenset()

    def leave_to_others(self, workflow: Workflow) -> None:
        """Counts the workflow's functions as missing here, even if they could be imported."""
        self._foreign.add(workflow.version)
        self._missing.pop(workflow.version, None)

    def forget(self) -> None:
        """Looks for each function anew, as files may have come or gone."""
        self._missing = {}

    async def exchange(self, store: Store, owner: str, workflows: Iterable[Workflow]) -> None:
        """Lists in the store what this process has of these workflows' functions, and reads what the others have."""
        self.forget()
        foreign = self.foreign_bodies()
        own = frozenset(name for each in workflows for name in self._functions_of(each) - self._missing_for(each))
        own = own.difference(foreign)  # the newest release may be an application's
        offers = await store.read(lambda db: offered_actions.every(db, self._project))
        is_news = self.is_worker and own != offers.pop(owner, frozenset())
        wanted = {
            other: {name for name in actions - own if name in foreign or self._lacks(name)}
            for other, actions in offers.items()
        }
        asked = [other for other in offers if wanted[other] or is_news]
        self._dead = dead = {other for other in asked if not await store.database.is_held(other)}
        self.offered = frozenset(name for other in wanted.keys() - dead for name in wanted[other])
        self.forget()  # what counts as missing depends on that

        def write(db: Db) -> None:
            offered_actions.put(db, self._project, owner, own)
            for other in dead:
                offered_actions.put(db, self._project, other, ())

        if is_news:
            with suppress(StoreError):  # the writer reports it, and the next exchange tries again
                await store.write(write)

    def _passes_on(self, run: Due | RunRow) -> bool:
        """Whether a command leaves this run in the queue when its code is missing.

        It does not if the run is being stopped, or if another waits for it: the command would then wait for ever.
        """
        return self.on_passing_on is not None and run.stage != queues.URGENT and run.permit == run.id

    def _missing_for(self, workflow: Workflow) -> frozenset[str]:
        if (missing := self._missing.get(workflow.version)) is None:
            missing = self._functions_of(workflow)
            missing = missing if self._is_for_others(workflow) else frozenset(filter(self._lacks, missing))
            self._missing[workflow.version] = missing
        return missing

    def _is_for_others(self, workflow: Workflow) -> bool:
        is_offered = workflow.body in self.offered
        return workflow.version in self._foreign or (is_offered and workflow.body in self.foreign_bodies())

    def _functions_of(self, workflow: Workflow) -> frozenset[str]:
        if workflow.version not in self._functions:
            steps = workflow.every_step()
            names = [*(step.action for step in steps if isinstance(step, Action)), workflow.body]
            self._functions[workflow.version] = frozenset(name for name in names if name and ":" in name)
        return self._functions[workflow.version]
