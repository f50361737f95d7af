"""Workflows in Python for a `Lab`. In a body, `s.charge(...)` is a step of the scripted action `x:charge`."""

import textwrap
from functools import cache

from support import lab

import mendflow

_PRELUDE = """
import asyncio
import mendflow
from mendflow import InDoubt, StepFailed, call, changed, each, error_of, now, sleep, step, uuid, wait_for
from support.bodies import s, x
"""


class _Functions:
    @cache  # noqa: B019
    def __getattr__(self, name):
        function = lab.action(name)
        function.__module__, function.__name__, function.__qualname__ = "x", name, name
        return function


class _Steps:
    @cache  # noqa: B019
    def __getattr__(self, name):
        return mendflow.step(getattr(x, name))


x, s = _Functions(), _Steps()


def source(body, above="", keys=""):
    """The file of the workflow `main`."""
    indented = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{_PRELUDE}{textwrap.dedent(above)}\n@mendflow.workflow({keys})\nasync def main(input):\n{indented}\n"


def write(lab, body, above="", keys=""):
    (lab.folder / "workflows" / "main.py").write_text(source(body, above, keys))
    return lab
