"""The options that two commands have in common."""

import click

from mendflow.cli.arguments import DURATION, NAME, RATE

_SCREENFUL = 50

# `runs` and `incidents`
WORKFLOW = click.option("--workflow", type=NAME, help="Only this workflow's.")
LABEL = click.option(
    "--label", type=NAME, multiple=True, metavar="NAME=VALUE", help="Only those with this label. Repeatable."
)
LIMIT = click.option(
    "--limit", type=click.IntRange(1, 10**9), metavar="N", help="At most so many. [default: 50; with --json, all]"
)

# `redrive` and `rollback`
BULK_RATE = click.option("--rate", type=RATE, help="In bulk: start at most this many, as `10/s`.")

# `serve` and `worker`
GRACE = click.option(
    "--grace", type=DURATION, default="30s", show_default=True, help="For attempts in flight when it stops."
)
LOG_LEVEL = click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)


def most_rows(limit: int | None, *, json: bool) -> int | None:
    """How many rows a list shows for that `--limit`; None for all."""
    return limit or (None if json else _SCREENFUL)
