"""The operations of `Api`, each as a request to a server."""

import copy
import uuid
from collections.abc import Callable, Mapping
from types import NoneType
from typing import Self, Unpack

import msgspec
from msgspec import UNSET

from mendflow.api import requests, views
from mendflow.api.blocking import BlockingApi, unawaited
from mendflow.api.loop_thread import LoopThread
from mendflow.api.protocol import Api, HasId, id_of
from mendflow.base.errors import Failure, Refused
from mendflow.base.values import Json
from mendflow.client.connection import PATIENCE, Connection, Request, bulk_body, path, with_moments
from mendflow.client.operations import Operations
from mendflow.client.unopened import usable_unopened

_PROGRESS_SECONDS = 0.25


@usable_unopened
class Client(Api):
    """Works through a running server. Use `async with`; in a script that has no event loop, `with`.
    With neither, each request makes a connection of its own.

    Args:
        url: The server's address.
        token: One of the server's tokens.
        project: The project's name, needed only if the server has several and a call does not show which is meant.
        patience: For how many seconds a call that is safe to repeat is tried again.
        on_retry: Is called with the reason each time that a call is tried again.
    """

    def __init__(
        self,
        url: str,
        token: str | None,
        project: str | None = None,
        *,
        patience: float = PATIENCE,
        on_retry: Callable[[str], None] | None = None,
    ) -> None:
        self.project = project
        self.connection = Connection(url, token, patience, on_retry)
        self._operations = Operations(self.connection, self.at)
        self._owners: dict[str | None, str] = {}
        self._omitting: dict[str, int | None] = {}  # in the query of each request that gives runs

    @property
    def operations(self) -> Operations:
        return self._operations

    def omitting_over(self, largest: int | None) -> Self:
        view = copy.copy(self)
        view._omitting = {"largest": largest}
        return view

    async def __aenter__(self) -> Self:
        await self.connection.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.connection.close()

    def __enter__(self) -> "BlockingClient":
        self._thread = LoopThread(self)
        self._thread.open(closes_at_exit=False)
        return BlockingClient(self, self._thread)

    def __exit__(self, *_: object) -> None:
        self._thread.close()

    # Projects

    async def projects(self) -> list[views.Project]:
        return await self.connection.items(views.ProjectPage, path("projects"))

    async def reload(self) -> views.Project:
        return await self.connection.ask(views.Project, Request("POST", await self.at("reload"), repeatable=True))

    async def deploy(self, name: str, files: dict[str, str]) -> views.Project:
        """`files` holds the texts of mendflow.yaml and workflows/**, by path."""
        request = Request("PUT", path("deployments", name), body={"files": files}, repeatable=True)
        return await self.connection.ask(views.Project, request)

    async def at(self, *parts: str, workflow: str | None = None) -> str:
        """The path of something in the project."""
        if self.project is None and workflow not in self._owners:
            self._owners[workflow] = await self._owner(workflow)
        return path("projects", self.project or self._owners[workflow], *parts)

    async def _owner(self, workflow: str | None) -> str:
        names = found = [each.name for each in await self.projects()]
        if len(names) > 1 and workflow is not None:
            lists = [await self.connection.items(views.WorkflowPage, path("projects", n, "workflows")) for n in names]
            found = [name for name, its in zip(names, lists, strict=True) if workflow in (each.id for each in its)]
        if not found:
            raise Refused(f"No project on the server has a workflow {workflow!r}", code="NOT_FOUND")
        if len(found) > 1:
            raise Refused(f"Say which project is meant: {', '.join(found)}")
        return found[0]

    # Runs

    async def run(
        self,
        workflow: str | HasId,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        fail: Failure | None = None,
    ) -> views.Run:
        return await self._start(id_of(workflow), input, key, fail, wait=True, dev=dev)

    async def start(
        self,
        workflow: str | HasId,
        input: Json = UNSET,
        *,
        key: str | None = None,
        dev: bool = False,
        detach: bool = False,
        fail: Failure | None = None,
    ) -> views.Run:
        return await self._start(id_of(workflow), input, key, fail, wait=False, dev=dev, detach=detach)

    async def _start(
        self, workflow: str, input: Json, key: str | None, fail: Failure | None, **query: bool
    ) -> views.Run:
        request = Request(
            "POST",
            await self.at("workflows", workflow, "runs", workflow=workflow),
            {name: True for name, on in query.items() if on}
            | {"fail": f"{fail.step}={fail.type}" if isinstance(fail, Failure) else fail}
            | self._omitting,
            {} if input is UNSET else input,
            key=str(uuid.uuid4()) if key is None else key,
            waits=query["wait"],
        )
        return await self.connection.ask(views.Run, request)

    async def wait(self, run: str, *, last_steps: int | None = None) -> views.Run:
        query = {"wait": True, "last_steps": last_steps, **self._omitting}
        return await self.connection.ask(views.Run, Request("GET", path("runs", run), query, waits=True))

    async def idle(self) -> None:
        await self.connection.get(NoneType, path("idle"), waits=True, project=self.project)

    async def drain(self, wait: float = 0, *, on_end: Callable[[str], None] | None = None) -> list[views.Run]:
        request = Request("POST", await self.at("drain"), {"wait": wait, **self._omitting}, repeatable=True, waits=True)
        ended = (await self.connection.ask(views.RunPage, request)).items
        for run in ended:
            if on_end is not None:
                on_end(run.id)
        return ended

    async def show(self, run: str, *, last_steps: int | None = None) -> views.Run:
        query = {"last_steps": last_steps, **self._omitting}
        return await self.connection.ask(views.Run, Request("GET", path("runs", run), query))

    async def outline(self, run: str) -> list[views.Place]:
        return await self.connection.items(views.PlacePage, path("runs", run, "outline"))

    async def runs(self, **filters: Unpack[requests.RunFilter]) -> list[views.Run]:
        limit, before = filters.pop("limit", None), filters.pop("before", None)
        query = _as_query(filters) | self._omitting
        query |= {"project": self.project, "waits": bool(query.get("search"))}  # a search may take any time
        return await self.connection.pages(views.RunPage, path("runs"), limit, before, **query)

    async def signal(self, run: str, name: str, body: Json = None, *, key: str | None = None) -> views.Run:
        message = {"name": name, "body": body}
        request = Request("POST", path("runs", run, "signal"), self._omitting, body=message, key=key)
        return await self.connection.ask(views.Run, request)

    async def signal_all(
        self, labels: Mapping[str, str], name: str, body: Json = None, *, key: str | None = None
    ) -> list[views.Run]:
        message = {"labels": dict(labels), "name": name, "body": body}
        request = Request("POST", await self.at("signals"), self._omitting, body=message, key=key)
        return (await self.connection.ask(views.RunPage, request)).items

    async def update(self, run: str, name: str, body: Json = None) -> views.Reply:
        request = Request("POST", path("runs", run, "update"), body={"name": name, "body": body}, waits=True)
        return await self.connection.ask(views.Reply, request)

    async def cancel(self, run: str) -> views.Run:
        return await self.connection.ask(views.Run, Request("POST", path("runs", run, "cancel"), self._omitting))

    async def terminate(self, run: str) -> views.Run:
        return await self.connection.ask(views.Run, Request("POST", path("runs", run, "terminate"), self._omitting))

    # Incidents

    async def incident(self, incident: str) -> views.Incident:
        return await self.connection.get(views.Incident, path("incidents", incident))

    async def incidents(self, **filters: Unpack[requests.IncidentFilter]) -> list[views.Incident]:
        limit, after = filters.pop("limit", None), filters.pop("after", None)
        found = await self.connection.pages(
            views.IncidentPage, path("incidents"), limit, after, project=self.project, **_as_query(filters)
        )
        return msgspec.convert(found, list[views.Incident], from_attributes=True)

    async def groups(self, *, all: bool = False, limit: int | None = None, trend: bool = False) -> list[views.Group]:
        groups = await self.connection.pages(
            views.GroupPage, path("groups"), limit, None, project=self.project, all=all
        )
        kind = views.GroupWithTrend if trend else views.Group
        return [msgspec.convert(each, kind, from_attributes=True) for each in groups]

    async def preview(self, incident: str, **options: Unpack[requests.RedriveOptions]) -> views.Preview:
        body = requests.Redrive(**options)
        request = Request("POST", path("incidents", incident, "preview"), body=body, repeatable=True)
        return await self.connection.ask(views.Preview, request)

    async def redrive(
        self, incident: str, *, wait: bool = True, **options: Unpack[requests.RedriveOptions]
    ) -> views.Run:
        query = {"last_steps": 0, "largest": 0} if wait else self._omitting  # only the id is needed then
        request = Request(
            "POST", path("incidents", incident, "redrive"), query, requests.Redrive(**options), waits=True
        )
        run = await self.connection.ask(views.Run, request)
        return await self.wait(run.id) if wait else run

    async def redrive_all(
        self, **options: Unpack[requests.RedriveAllOptions]
    ) -> list[views.Run | views.Preview | views.Skipped]:
        """As `Api.redrive_all`. The server goes on with it if the caller leaves."""
        on_progress = options.pop("on_progress", None)
        body = bulk_body(requests.BulkRedriveStart, {**options, "keep_going": True})
        request = Request("POST", await self.at("redrives"), self._omitting, body, waits=True)
        bulk = await self.connection.ask(views.BulkRedrive, request)
        while True:
            if on_progress is not None and bulk.total:
                on_progress(bulk.done, bulk.total)
            if bulk.state != "running":
                break
            bulk = await self.connection.get(views.BulkRedrive, path("redrives", bulk.id), wait=_PROGRESS_SECONDS)
        if bulk.state == "stopped":
            why = bulk.reason or f"It was stopped by {bulk.stopped_by}"
            raise Refused(f"The redrive did not reach {bulk.counts.left:,} incidents. {why}", code="INTERRUPTED")
        return [*bulk.runs, *bulk.previews, *bulk.skipped]

    async def settle(
        self,
        incident: str,
        action: str,
        /,
        *,
        assume: requests.Assumption,
        output: Json = UNSET,
        revision: str | None = None,
    ) -> views.Incident:
        body = requests.Settlement(path=action, assume=assume, output=output, revision=revision)
        return await self.connection.ask(
            views.Incident, Request("POST", path("incidents", incident, "settle"), body=body)
        )

    async def rollback(self, incident: str, **options: Unpack[requests.RollbackOptions]) -> views.Incident:
        request = Request(
            "POST", path("incidents", incident, "rollback"), body=requests.Rollback(**options), waits=True
        )
        return await self.connection.ask(views.Incident, request)

    async def rollback_all(
        self, **options: Unpack[requests.RollbackAllOptions]
    ) -> list[views.Incident | views.Skipped]:
        on_progress = options.pop("on_progress", None)
        return await self._in_bulk("rollbacks", bulk_body(requests.RollbackAll, options), on_progress)

    async def dismiss(self, incident: str, *, revision: str | None = None) -> views.Incident:
        request = Request("POST", path("incidents", incident, "dismiss"), {"revision": revision})
        return await self.connection.ask(views.Incident, request)

    async def dismiss_all(self, **options: Unpack[requests.DismissAllOptions]) -> list[views.Incident | views.Skipped]:
        on_progress = options.pop("on_progress", None)
        return await self._in_bulk("dismissals", bulk_body(requests.DismissAll, options), on_progress)

    async def _in_bulk(
        self, route: str, body: requests.Body, on_progress: requests.Progress | None
    ) -> list[views.Incident | views.Skipped]:
        request = Request("POST", await self.at(route), body=body, waits=True)
        result = await self.connection.ask(views.BulkResult, request)
        if on_progress is not None:
            on_progress(*[len(result.incidents) + len(result.skipped)] * 2)
        return [*result.incidents, *result.skipped]

    async def audit(
        self, *, subject: str | None = None, limit: int = 100, before: str | None = None
    ) -> list[views.AuditEntry]:
        return await self.connection.pages(views.AuditPage, await self.at("audit"), limit, before, subject=subject)

    # Tokens

    async def tokens(self) -> list[views.Token]:
        return await self.connection.items(views.TokenPage, path("tokens"))

    async def create_token(self, name: str, role: requests.Role) -> views.IssuedToken:
        request = Request("POST", path("tokens"), body={"name": name, "role": role})
        return await self.connection.ask(views.IssuedToken, request)

    async def revoke_token(self, name: str) -> None:
        await self.connection.ask(NoneType, Request("DELETE", path("tokens", name)))


class BlockingClient(BlockingApi[Client]):
    """What `with Client(...)` gives: the client's methods, called without `await`."""

    projects = unawaited(Client.projects)
    reload = unawaited(Client.reload)
    deploy = unawaited(Client.deploy)
    tokens = unawaited(Client.tokens)
    create_token = unawaited(Client.create_token)
    revoke_token = unawaited(Client.revoke_token)


def _as_query(filters: Mapping[str, Json]) -> dict[str, Json]:
    """The filters of a list, as its route takes them."""
    query = with_moments(filters)
    labels, search = query.pop("labels", None) or {}, (query.pop("search", None) or "").strip()
    spelt = [f"{name}={str(value).lower() if type(value) is bool else value}" for name, value in labels.items()]
    return query | {"label": spelt or None, "search": search or None}
