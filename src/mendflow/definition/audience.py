"""Who hears of an incident: which error workflows it starts, and which notifications it sets off.

The engine, `check`, `explain` and `test` all ask here, so what they predict is what happens.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from mendflow.definition.settings import Notification, Settings
from mendflow.definition.tree import Workflow

# The event that a run's end is notified as, by the kind of its incident.
_RUN_EVENTS = {"failed": "JOB_FAILED", "incomplete": "JOB_WARNING"}


class Audience:
    """A project's error workflows and notifications. An index keeps `check` fast however many there are."""

    def __init__(self, project: str, settings: Settings, workflows: Iterable[Workflow]) -> None:
        self._project, self._settings = project, settings
        self._order: dict[Workflow, int] = {}
        self._listening: dict[tuple[str, str], Workflow] = {}  # by kind of incident and id
        self._watching: dict[tuple[str, str], list[Workflow]] = defaultdict(list)  # by kind and entry of `watch`
        for handler in workflows:
            if (trigger := handler.error_trigger) is None or not handler.enabled:
                continue
            self._order[handler] = len(self._order)
            for kind in trigger.kinds:
                self._listening[kind, handler.id] = handler
                for entry in ("*/*",) if trigger.watch == "all" else trigger.watch or ():
                    self._watching[kind, entry].append(handler)

    def error_workflows(self, workflow: str, setting: str, kind: str) -> list[Workflow]:
        """The assigned error workflow and those that watch, each once. `setting` is the workflow's `error_workflow`."""
        return sorted(set(self._hearing(workflow, setting, kind)), key=self._order.__getitem__)

    def has_error_workflow(self, workflow: str, setting: str, kind: str) -> bool:
        """Whether `error_workflows` would give any."""
        return next(self._hearing(workflow, setting, kind), None) is not None

    def watching_elsewhere(self, project: str, workflow: str, kind: str) -> list[Workflow]:
        """The error workflows that watch a workflow of another project. `watch: all` does not reach that far."""
        entries = (f"{project}/{workflow}", f"{project}/*", f"*/{workflow}", "*/*")
        found = {handler for entry in entries for handler in self._watching.get((kind, entry), ())}
        return [each for each in self._order if each in found and getattr(each.error_trigger, "watch", None) != "all"]

    def is_watched(self, setting: str) -> bool:
        """Whether other projects are told of the incidents of a workflow with this `error_workflow`."""
        return bool(self._settings.watchers) and setting != "disabled"

    def notifications(self, workflow: str, kind: str, root: str) -> list[Notification]:
        """The notifications that one incident of `workflow` sets off, within a root run of the workflow `root`."""
        settings = self._settings
        rules = [
            entry
            for entry in settings.notifications
            if kind == "failed" and entry.rule and entry.rule.consecutive_failures == 1 and entry.covers(root)
        ]
        return [*settings.hearing(_RUN_EVENTS[kind], root), *settings.hearing("GROUP_OPENED", workflow), *rules]

    def channels(self, workflow: str, kind: str, root: str) -> list[str]:
        """The channels of those notifications, each once, as `explain` and `test` show them."""
        entries = self.notifications(workflow, kind, root)
        return list(dict.fromkeys(f"{name} notification" for entry in entries for name in entry.channels))

    def _hearing(self, workflow: str, setting: str, kind: str) -> Iterator[Workflow]:
        if setting == "disabled" or not self._order:
            return
        assigned = self._settings.error_workflow if setting == "inherit" else setting
        if assigned and assigned != workflow and (handler := self._listening.get((kind, assigned))):
            yield handler
        if not self._watching:
            return
        for entry in (workflow, f"{self._project}/{workflow}", f"{self._project}/*", f"*/{workflow}", "*/*"):
            yield from (handler for handler in self._watching.get((kind, entry), ()) if handler.id != workflow)
