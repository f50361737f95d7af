import click
import msgspec

from mendflow.base.values import encode
from mendflow.cli.session import Session, command


@command
@click.option("--settings", is_flag=True, help="Of mendflow.yaml instead.")
def schema(session: Session, settings: bool) -> None:
    """Print the JSON Schema of a workflow file, for editors."""
    from mendflow.definition.schema import json_schema, settings_schema

    document = encode(settings_schema() if settings else json_schema())
    session.streams.write(session.streams.out, msgspec.json.format(document).decode() + "\n")
