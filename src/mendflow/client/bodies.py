"""Turns Python's keywords into what the routes take."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from mendflow.api import requests
from mendflow.base.values import Json


def with_moments(keywords: Mapping[str, Json]) -> dict[str, Json]:
    """Python takes Unix times where the routes take ISO 8601."""
    times = {name: keywords[name] for name in ("since", "until") if keywords.get(name) is not None}
    return {**keywords, **{name: datetime.fromtimestamp(at, UTC).isoformat() for name, at in times.items()}}


def bulk_body(kind: Callable[..., requests.Body], options: Mapping[str, Json]) -> requests.Body:
    """The request for all the incidents that the options select."""
    return kind(all=True, **with_moments(options))
