"""What may not be done to incidents while a restored store is held."""

from mendflow.base.errors import Refused
from mendflow.store.database import Db
from mendflow.store.queries import holds, incidents

CONDITION = "restored"


def is_the_hold(db: Db, project: str, id: str) -> bool:
    """Whether this is the incident under which the project's work is held."""
    return (incident := incidents.of_condition(db, project, CONDITION)) is not None and incident.id == id


def only_a_person(hold: str) -> str:
    """Why neither an action nor a bulk command may redrive the incident that holds the work."""
    return f"Only a person releases a restored store, with `mendflow redrive {hold}`"


def reasons(db: Db, project: str) -> dict[str, str]:
    """The held incidents, each with the reason why it can be redriven or rolled back only by a person, by its id."""
    if (hold := incidents.of_condition(db, project, CONDITION)) is None:
        return {}
    why = (
        "The store was restored, so this incident's work may have been done already."
        f" Act on it by its id, or release all that is held with `mendflow redrive {hold.id}`"
    )
    return dict.fromkeys(holds.of_kind(db, project, "incident"), why) | {hold.id: only_a_person(hold.id)}


def unless_free(db: Db, project: str, id: str) -> None:
    """Refuses a held incident to a `redrive` action or a bulk command, where no person has named it."""
    if is_the_hold(db, project, id) or holds.is_held(db, project, "incident", id):
        raise Refused(reasons(db, project)[id], code="FAILED_PRECONDITION")


def to_dismiss(db: Db, project: str, id: str) -> None:
    """Refuses to dismiss the incident of a restore, which is the only sign of the held work."""
    if is_the_hold(db, project, id):
        raise Refused(
            f"Work is held under this incident. Terminate the runs that must not go on, then `mendflow redrive {id}`",
            code="FAILED_PRECONDITION",
        )
