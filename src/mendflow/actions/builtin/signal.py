"""Sends a message to a run, or to every other open run that has a label. It is sent exactly once."""

from typing import Annotated

import msgspec

from mendflow.actions.parameters import about
from mendflow.actions.toolkit import Toolkit
from mendflow.base.context import Context
from mendflow.base.values import Json


class Parameters(msgspec.Struct):
    """The parameters of `signal`."""

    run: Annotated[str | dict[str, Json], about("A run's id, a label such as `order=A1`, or a map of labels.")]
    name: Annotated[str, about("The message that a `wait_for` waits for.")]
    body: Annotated[Json, about("What the message holds.")] = None


async def execute(params: Parameters, context: Context, toolkit: Toolkit) -> Json:
    """Gives the ids of the runs that got the message, as `runs`."""
    return await toolkit.services.signal(context, params.run, params.name, params.body)
