"""The keywords that narrow a list. Times are Unix times."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from mendflow.base.errors import Refused


class RunFilter(TypedDict, total=False):
    """Which runs to list. `since` and `until` bound their start."""

    workflow: str | None
    status: str | None
    since: float | None
    until: float | None
    is_dev: bool | None
    labels: Mapping[str, str] | None  # all of which a run must have
    search: str | None  # text in its input, labels, key or errors, in any letter case; or the end of its id
    limit: int | None
    before: str | None  # the id of the last run of the page before


class Selection(TypedDict, total=False):
    """Which incidents to list, or to act on in bulk. `since` bounds when they were opened."""

    group: str | None
    workflow: str | None
    since: float | None


class IncidentFilter(Selection, total=False):
    """Which incidents to list."""

    all: bool  # also those that were resolved or dismissed
    kind: str | None
    state: str | None
    labels: Mapping[str, str] | None  # all of which an incident must have
    limit: int | None
    after: str | None  # the id of the last incident of the page before


def read_labels(written: Iterable[str]) -> dict[str, str]:
    """Reads labels as the command line and a query spell them: each as `NAME=VALUE`."""
    labels: dict[str, str] = {}
    for each in written:
        name, _, value = each.partition("=")
        if not (name and value):
            raise Refused(f"{each!r} is not a label; write its name and its value, as in order=A1")
        if labels.setdefault(name, value) != value:
            raise Refused(f"The label {name!r} is given twice, but a run has only one value for it")
    return labels
