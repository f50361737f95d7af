"""Turns Python's keywords into what the routes take."""

from collections.abc import Callable, Mapping

from mendflow.api import requests
from mendflow.base.values import Json
from mendflow.client.connection import moment


def with_moments(keywords: Mapping[str, Json]) -> dict[str, Json]:
    """Python takes Unix times where the routes take ISO 8601."""
    return {name: moment(value) if name in ("since", "until") else value for name, value in keywords.items()}


def bulk_body(kind: Callable[..., requests.Body], options: Mapping[str, Json]) -> requests.Body:
    """The request for all the incidents that the options select."""
    return kind(all=True, **with_moments(options))
