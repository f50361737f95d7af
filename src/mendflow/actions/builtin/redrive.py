"""Redrives an incident, and gives the new run once it has ended."""

from typing import Annotated

from msgspec import UNSET, UnsetType, field

from mendflow.actions.parameters import Fields, about
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.values import Json, to_builtins


class Parameters(Fields):
    incident: Annotated[str, about("The incident's id.")]
    patch: Annotated[Json, about("A JSON Merge Patch on the failed action's parameters.")] = field(
        name="with", default=UNSET
    )
    input: Annotated[Json, about("A JSON Merge Patch on the input of the remaining steps.")] = UNSET
    output: Annotated[Json, about("Stands in for the failed step, which is then not run.")] = UNSET
    step: Annotated[str | UnsetType, about("The path that `output` is for, if several are in doubt.")] = UNSET
    start: Annotated[str | UnsetType, about("An earlier step to run anew from.")] = field(name="from", default=UNSET)
    original: Annotated[bool | UnsetType, about("Uses the definition that the run had.")] = UNSET
    dry_run: Annotated[bool | UnsetType, about("Gives the plan, and does nothing.")] = UNSET


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    options = to_builtins(params)
    return await toolkit.services.redrive(context, options.pop("incident"), options)
