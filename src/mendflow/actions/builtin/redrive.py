"""Redrives an incident, and gives the new run once it has ended."""

from typing import Annotated

from mendflow.actions.parameters import about
from mendflow.actions.toolkit import Toolkit
from mendflow.api.requests import Changes, Redrive
from mendflow.base.context import Context
from mendflow.base.values import Json


class Parameters(Changes):
    incident: Annotated[str, about("The incident's id.")]
    dry_run: Annotated[bool, about("Gives the plan, and does nothing.")] = False


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    options = Redrive(**{name: getattr(params, name) for name in Changes.__struct_fields__})
    return await toolkit.services.redrive(context, params.incident, options, dry_run=params.dry_run)
