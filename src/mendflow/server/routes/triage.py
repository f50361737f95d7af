"""What a team on call does with a group of incidents."""

from mendflow.api import requests
from mendflow.api.views import Triage
from mendflow.server.call import HttpCall
from mendflow.server.routing import PROJECT, Router

router = Router("triage")

_GROUP = f"{PROJECT}/groups/{{group}}"


@router.post(f"{_GROUP}/take", role="operator")
async def take_group(call: HttpCall, project: str, group: str, over: bool = False) -> Triage:
    """Say that you look after a group. Without `over`, it is refused if someone else does."""
    return await call.engine(project).operations.take_group(group, over=over)


@router.post(f"{_GROUP}/release", role="operator")
async def release_group(call: HttpCall, project: str, group: str) -> Triage:
    """Leave a group to anyone."""
    return await call.engine(project).operations.release_group(group)


@router.put(f"{_GROUP}/note", role="operator")
async def note_group(call: HttpCall, project: str, group: str, body: requests.Note) -> Triage:
    """Replace a group's note."""
    return await call.engine(project).operations.note_group(group, body.text)


@router.post(f"{_GROUP}/mute", role="operator")
async def mute_group(call: HttpCall, project: str, group: str, body: requests.Mute) -> Triage:
    """Keep a group's failures from the channels for a time. They get the count when it ends."""
    return await call.engine(project).operations.mute_group(group, body.seconds)


@router.post(f"{_GROUP}/unmute", role="operator")
async def unmute_group(call: HttpCall, project: str, group: str) -> Triage:
    """End a group's mute now."""
    return await call.engine(project).operations.unmute_group(group)
