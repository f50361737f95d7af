"""Queries on what people have said of a group of open incidents: who has taken it, its note and its mute."""

import msgspec

from mendflow.store.database import Db, marks

MUTE_TIMER = "mute"  # its subject is the group, and it is due when the mute ends


class TriageRow(msgspec.Struct):
    """A group's triage as stored. `note` is sealed."""

    project: str
    grp: str
    taken_by: str | None = None
    taken_at: float | None = None
    note: bytes | None = None
    noted_by: str | None = None
    noted_at: float | None = None
    muted_by: str | None = None
    muted_failures: int = 0  # since the mute began


_FIELDS = TriageRow.__struct_fields__


def muted_flag(group: str) -> str:
    """The name of the flag that a muted group has, so that no other group's failure needs to read anything."""
    return f"muted {group}"


def get(db: Db, project: str, group: str) -> TriageRow | None:
    """The group's row, or None if nobody has said anything of it."""
    found = db.row(f"SELECT {', '.join(_FIELDS)} FROM triage WHERE project = ? AND grp = ?", (project, group))
    return TriageRow(*found) if found else None


def save(db: Db, row: TriageRow) -> None:
    """Inserts or updates a group's row."""
    db.execute(
        f"INSERT INTO triage ({', '.join(_FIELDS)}) VALUES ({marks(_FIELDS)}) ON CONFLICT (project, grp)"
        f" DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _FIELDS[2:])}",
        msgspec.structs.astuple(row),
    )


def remove(db: Db, project: str, group: str) -> None:
    """Deletes a group's row."""
    db.execute("DELETE FROM triage WHERE project = ? AND grp = ?", (project, group))
