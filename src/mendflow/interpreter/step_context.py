"""The context of an attempt in a run."""

from functools import cached_property

from mendflow.base.context import Context
from mendflow.base.values import Json, decode, encode
from mendflow.definition.tree import Action
from mendflow.interpreter import keys
from mendflow.interpreter.frames import Frame
from mendflow.interpreter.walk import Walk
from mendflow.journal.address import path_of
from mendflow.journal.records import Started


class StepContext(Context):
    """Works out its path, key and `vars` only when asked. It may outlive the run, so it holds no frame."""

    def __init__(self, walk: Walk, frame: Frame[Action], started: Started) -> None:
        self.run_id, self.attempt = walk.run_id, started.used + 1
        self.last_heartbeat = None if started.heartbeat is None else decode(encode(started.heartbeat))  # its own copy
        self.logs, self._vault, self._workflow = [], walk.host.secrets, walk.workflow
        self._step, self._address = frame.step, frame.address
        self._salt, self._changed_vars = started.salt, started.vars

    @cached_property
    def path(self) -> str:  # type: ignore[override]
        return path_of(self._step.id, self._address.scope)

    @cached_property
    def _identity(self) -> str:  # type: ignore[override]
        return keys.seed(self.run_id, self._address, self._salt)

    @cached_property
    def _vars(self) -> Json:
        return self._workflow.source["vars"] | (self._changed_vars or {})
