"""Keeps the alerts of incidents that open while a file is broken, as that file may hold a watcher."""

from collections.abc import Iterable
from typing import Self

import msgspec

from mendflow.base.values import Json, encode, new_id
from mendflow.definition.broken import is_stand_in
from mendflow.definition.compile import fingerprint
from mendflow.definition.tree import Workflow
from mendflow.engine.definitions.catalog import Catalog
from mendflow.engine.transaction import Tx
from mendflow.store.queries import late_alerts
from mendflow.store.queries.incidents import IncidentRow


class Backlog(msgspec.Struct, frozen=True):
    """What the alerts that wait together have in common."""

    errors: frozenset[str]  # fingerprints of the project's errors
    known: frozenset[str]  # the versions of the error workflows that had none, and so have missed nothing
    told: frozenset[str] = frozenset()  # the ids of the error workflows that have had these alerts
    late: frozenset[str] = frozenset()  # the ids of those that turned up with a mend, and may need another

    @classmethod
    def now(cls, catalog: Catalog) -> Self:
        """The project as this process sees it."""
        checked, project = catalog.checked, catalog.holder("")
        handlers = project.error_workflows if project else ()
        return cls(
            frozenset(fingerprint(ascii(each).encode()) for each in checked.errors),
            frozenset(each.version for each in handlers if each.id not in checked.blocked and not is_stand_in(each)),
        )

    def store(self, tx: Tx, told: Iterable[Workflow]) -> str:
        """Stores the backlog for alerts that these error workflows have had too, and gives its id."""
        backlog = msgspec.structs.replace(self, told=self.told | {each.id for each in told})
        late_alerts.add_backlog(tx.db, tx.core.project, id := backlog.id, encode(backlog._parts()))
        return id

    @property
    def id(self) -> str:
        return fingerprint(encode(self._parts()))

    def _parts(self) -> list[list[str]]:
        return [sorted(each) for each in msgspec.structs.astuple(self)]


def if_broken(catalog: Catalog) -> Backlog | None:
    """The backlog for an incident that opens now, or None if no file is broken."""
    return Backlog.now(catalog) if catalog.checked.errors else None


def keep(tx: Tx, backlog: str, incident: IncidentRow, payload: dict[str, Json], origin: str | None = None) -> None:
    """Adds an incident's alert to a backlog. `origin` is the incident's project, if that is another."""
    id = new_id()  # an incident has one more alert for each redrive that fails
    bare = msgspec.to_builtins(msgspec.structs.replace(incident, error=b"", in_doubt="", detail=None))
    packed = tx.pack(id, payload | {"incident": bare, "origin": origin})
    late_alerts.add(tx.db, id, tx.core.project, backlog, incident.id, tx.now, packed)
