"""GraphQL: the settings that say which workflow handles whose failures."""

from typing import Self

import strawberry
from graphql import GraphQLError
from strawberry.extensions import MaxAliasesLimiter, MaxTokensLimiter, QueryDepthLimiter
from strawberry.schema.exceptions import CannotGetOperationTypeError
from strawberry.types import ExecutionContext

from mendflow.api import requests
from mendflow.base.errors import Refused
from mendflow.base.values import Json
from mendflow.definition.settings import SETTINGS_FILE
from mendflow.definition.tree import UNASSIGNED, Workflow
from mendflow.server import problems
from mendflow.server.call import HttpCall
from mendflow.server.editing import Definitions
from mendflow.server.editor.changes import with_key
from mendflow.server.served import Served

MOST_DEPTH = 10
MOST_TOKENS = 1000
_MOST_ALIASES = 20

ID = strawberry.ID
Info = strawberry.Info[HttpCall, None]


@strawberry.type
class ProjectWorkflow:
    id: ID
    project_id: ID
    label: str
    error_project_workflow_id: ID | None = strawberry.field(description="Null inherits the project's default.")
    error_workflow_disabled: bool

    @classmethod
    def of(cls, served: Served, workflow: Workflow) -> Self:
        handler = workflow.error_workflow
        return cls(
            id=ID(workflow.id),
            project_id=ID(served.name),
            label=workflow.name,
            error_project_workflow_id=None if handler in UNASSIGNED else ID(handler),
            error_workflow_disabled=handler == "disabled",
        )


@strawberry.type
class Project:
    id: ID
    error_project_workflow_id: ID | None
    workflows: list[ProjectWorkflow]


@strawberry.type
class Query:
    @strawberry.field(description="The project's workflows that have the trigger `error`.")  # type: ignore[untyped-decorator]
    def eligible_error_workflows(self, info: Info, project_id: ID) -> list[ProjectWorkflow]:
        served = info.context.server.projects.named(project_id)
        return [ProjectWorkflow.of(served, each) for each in served.workflows if each.error_trigger]

    @strawberry.field
    def project(self, info: Info, id: ID) -> Project:
        served = info.context.server.projects.named(id)
        handler = served.settings.error_workflow
        return Project(
            id=id,
            error_project_workflow_id=ID(handler) if handler else None,
            workflows=[ProjectWorkflow.of(served, each) for each in served.workflows],
        )


@strawberry.type
class Mutation:
    @strawberry.mutation(description="Null clears the default.")  # type: ignore[untyped-decorator]
    async def update_project_error_workflow(
        self, info: Info, project_id: ID, error_project_workflow_id: ID | None = None
    ) -> bool | None:
        return await _assign(info.context, project_id, None, _handler(error_project_workflow_id))

    @strawberry.mutation(description="Null inherits the default; disabled wins.")  # type: ignore[untyped-decorator]
    async def update_project_workflow_error_workflow(
        self,
        info: Info,
        project_id: ID,
        project_workflow_id: ID,
        error_project_workflow_id: ID | None = None,
        *,
        error_workflow_disabled: bool,
    ) -> bool | None:
        handler = "disabled" if error_workflow_disabled else _handler(error_project_workflow_id)
        return await _assign(info.context, project_id, project_workflow_id, handler)


def _handler(id: str | None) -> str | None:
    if id in UNASSIGNED:
        raise Refused(f"{id!r} is not a handler's id; give null, or set errorWorkflowDisabled")
    return id


async def _assign(call: HttpCall, project: str, workflow: str | None, handler: str | None) -> bool:
    assert call.caller is not None
    call.caller.require("editor")
    definitions = Definitions(call.server.projects, project)
    definitions.refuse_if_broken()
    file = SETTINGS_FILE if workflow is None else definitions.existing(workflow)
    await definitions.change(file, lambda now: with_key(now.text, file, "error_workflow", handler), call.actor)
    return True


class _Schema(strawberry.Schema):
    def process_errors(self, errors: list[GraphQLError], execution_context: ExecutionContext | None = None) -> None:
        """Errors get the REST API's messages and codes, and the caller's mistakes stay out of the log."""
        for error in errors:
            cause = error.original_error
            ours = cause is not None and error.path is not None
            refusal = problems.refusal_of(cause) if ours and cause else Refused(error.message)
            error.message, error.extensions = str(refusal), {"code": refusal.code}


SCHEMA = _Schema(
    Query,
    Mutation,
    extensions=[
        lambda: MaxTokensLimiter(MOST_TOKENS),
        lambda: QueryDepthLimiter(MOST_DEPTH),
        lambda: MaxAliasesLimiter(_MOST_ALIASES),
    ],
)


async def execute(call: HttpCall, request: requests.GraphqlRequest) -> dict[str, Json]:
    try:
        result = await SCHEMA.execute(request.query, request.variables, call, operation_name=request.operation_name)
    except CannotGetOperationTypeError as error:
        raise Refused(error.as_http_error_reason()) from None
    return {"data": result.data} | ({"errors": [each.formatted for each in result.errors]} if result.errors else {})
