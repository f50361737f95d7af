"""Lists that span projects. Ids sort by time everywhere, so the last id is the cursor."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Protocol, TypeVar

from msgspec import Meta

from mendflow.api.requests import Name
from mendflow.engine import Engine
from mendflow.server.call import HttpCall

Limit = Annotated[int, Meta(ge=1, le=1000)]
Cursor = Annotated[Name | None, Meta(description="The `next` of the page before.")]
KeyCursor = Annotated[str, Meta(pattern=r"^[^\x00]*$", description="The `next` of the page before.")] | None
LabelFilter = Annotated[
    tuple[str, ...], Meta(description="Only those with this label, as NAME=VALUE. It may be repeated.")
]
ProjectFilter = Annotated[Name | None, Meta(description="Only this project's. Default: all projects'.")]


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T")
Item = TypeVar("Item", bound=_HasId)


async def from_each(call: HttpCall, project: str | None, read: Callable[[Engine], Awaitable[list[T]]]) -> list[T]:
    return [item for each in call.server.projects.chosen(project) for item in await read(each.engine)]


def page(items: list[Item], limit: int, *, newest_first: bool) -> tuple[list[Item], str | None]:
    """One page of the items, and the next cursor. `items` holds `limit` + 1 from each project that has more."""
    items.sort(key=lambda item: item.id, reverse=newest_first)
    return items[:limit], items[limit - 1].id if len(items) > limit else None
