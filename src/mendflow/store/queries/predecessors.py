"""Queries on the workflows whose place another has taken: by a rename, or by having its webhook or Nexus operation."""

from collections.abc import Iterable
from typing import NamedTuple

from mendflow.store.database import Db

_LIKENESS = "likeness "  # such a row of `addresses` is never another workflow's too, as a version covers the id


class Rename(NamedTuple):
    """The id that a workflow had until `at`, and its last version under that id."""

    former: str
    version: str
    at: float


class Likeness(NamedTuple):
    """What a workflow is known by under a new id: a digest of its steps, and the version that had them."""

    version: str
    steps: str


def add_rename(db: Db, project: str, workflow: str, rename: Rename) -> None:
    """Records the id that the workflow had."""
    db.execute("INSERT INTO renames VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", (project, workflow, *rename))


def renames(db: Db, project: str, workflow: str) -> list[Rename]:
    """All the ids that the workflow has had."""
    query = "SELECT former, version, at FROM renames WHERE project = ? AND workflow = ?"
    return [Rename(*row) for row in db.rows(query, (project, workflow))]


def add_addresses(db: Db, project: str, workflow: str, addresses: Iterable[str]) -> None:
    """Records that the workflow has these addresses."""
    rows = [(project, workflow, address) for address in addresses]
    db.many("INSERT INTO addresses VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)


def at_same_address(db: Db, project: str, workflow: str) -> list[str]:
    """The other workflows that have ever had an address which this one has had."""
    own = "SELECT address FROM addresses WHERE project = ? AND workflow = ?"
    query = f"SELECT DISTINCT workflow FROM addresses WHERE project = ? AND workflow != ? AND address IN ({own})"
    return sorted(other for (other,) in db.rows(query, (project, workflow) * 2))


def likenesses(db: Db, project: str) -> dict[str, Likeness]:
    """The latest likeness of each workflow, also of those that have gone."""
    query = "SELECT workflow, address FROM addresses WHERE project = ? AND address LIKE ?"
    return {id: Likeness(*text.split(" ")[1:]) for id, text in db.rows(query, (project, f"{_LIKENESS}%"))}


def set_likeness(db: Db, project: str, workflow: str, likeness: Likeness | None) -> None:
    """Replaces or removes a workflow's likeness."""
    query = "DELETE FROM addresses WHERE project = ? AND workflow = ? AND address LIKE ?"
    db.execute(query, (project, workflow, f"{_LIKENESS}%"))
    if likeness is not None:
        add_addresses(db, project, workflow, [_LIKENESS + " ".join(likeness)])
