"""The bodies of the server's other routes."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta

from mendflow.api.requests.base import Body, Moment, Name
from mendflow.base.values import Json

TOKEN_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$"

WorkflowId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$(?!\n)")]
Role = Literal["viewer", "operator", "editor", "admin"]


class Message(Body):
    """A signal or an update for a run that waits for a message of this name."""

    name: Name
    body: Json = UNSET


class MessageByLabel(Body):
    """A signal for every open run that has all of these labels."""

    labels: dict[str, Json]
    name: Name
    body: Json = None


class BackfillSpan(Body):
    """Run a workflow's past slots between two times, both included. A number is a Unix time."""

    since: Moment | float
    until: Moment | float
    dry_run: bool = False
    again: bool = False
    detach: bool = False


class BreakerHost(Body):
    """The host of a circuit breaker, as the list of breakers spells it."""

    host: Name


class SignIn(Body):
    """Exchange a token for a session cookie."""

    token: Name


class NewToken(Body):
    """Create an access token with this role."""

    name: Annotated[str, Meta(pattern=TOKEN_NAME)]
    role: Role


class Deployment(Body):
    """A whole project, to become the newest release."""

    files: Annotated[dict[Name, str], Meta(description="The texts of mendflow.yaml and workflows/**, by path.")]


class Draft(Body):
    """The text of a definition that is not saved yet."""

    text: str


class NewWorkflow(Draft):
    """Create a workflow's file with this id and text."""

    id: WorkflowId


class NewId(Body):
    """The id for a workflow that is renamed, or for its copy."""

    id: WorkflowId


class Edit(Draft):
    """Replace a definition's text, unless it has changed since `version`."""

    version: Annotated[Name | None, Meta(description="Of the text that was edited.")]


class DrillStart(Body):
    """Start a drill, which injects faults into a workflow's steps."""

    test: Annotated[Name | None, Meta(description="Start from the passing tests with this in their name.")] = None
    input: Annotated[Json, Meta(description="Start from this input.")] = UNSET


class GraphqlRequest(msgspec.Struct, rename="camel"):
    """A GraphQL query with its variables."""

    query: Annotated[str, Meta(min_length=1, max_length=100_000)]
    variables: dict[str, Json] | None = None
    operation_name: str | None = None


class SecretValue(Body):
    """The value to store as a secret."""

    value: str


class Note(Body):
    """A note on a group of incidents. An empty one removes the earlier one."""

    text: str


class Mute(Body):
    """How long a group is muted, which is at most 3 days."""

    seconds: float
