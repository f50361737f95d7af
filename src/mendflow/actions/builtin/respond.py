"""Answers the webhook request that is waiting for this run, which then goes on."""

from typing import Annotated

from msgspec import Meta

from mendflow.actions.headers import checked_headers
from mendflow.actions.parameters import Fields, about
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.values import Json


class Parameters(Fields):
    status: Annotated[int, Meta(ge=200, le=599), about("The HTTP status.")] = 200
    headers: Annotated[dict[str, Json] | None, about("Response headers.")] = None
    body: Annotated[Json, about("Text is sent as it is, anything else as JSON.")] = None


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> None:
    await toolkit.services.respond(context, params.status, checked_headers(params.headers or {}), params.body)
