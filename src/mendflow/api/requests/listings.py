"""The keywords that narrow a list. Times are Unix times."""

from typing import TypedDict


class RunFilter(TypedDict, total=False):
    """Which runs to list. `since` and `until` bound their start."""

    workflow: str | None
    status: str | None
    since: float | None
    until: float | None
    is_dev: bool | None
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
    limit: int | None
    after: str | None  # the id of the last incident of the page before
