"""The bodies of the server's other routes."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta

from mendflow.api.requests.base import Body, Name
from mendflow.base.values import Json

TOKEN_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$"

Role = Literal["viewer", "operator", "editor", "admin"]


class Message(Body):
    name: Name
    body: Json = UNSET


class SignIn(Body):
    token: Name


class NewToken(Body):
    name: Annotated[str, Meta(pattern=TOKEN_NAME)]
    role: Role


class Deployment(Body):
    files: Annotated[dict[Name, str], Meta(description="The texts of mendflow.yaml and workflows/**, by path.")]


class Draft(Body):
    text: str


class NewWorkflow(Draft):
    id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}$(?!\n)")]


class Edit(Draft):
    version: Annotated[Name | None, Meta(description="Of the text that was edited.")]


class DrillStart(Body):
    test: Annotated[Name | None, Meta(description="Start from the passing tests with this in their name.")] = None
    input: Annotated[Json, Meta(description="Start from this input.")] = UNSET


class GraphqlRequest(msgspec.Struct, rename="camel"):
    query: Annotated[str, Meta(min_length=1, max_length=100_000)]
    variables: dict[str, Json] | None = None
    operation_name: str | None = None


class SecretValue(Body):
    value: str
