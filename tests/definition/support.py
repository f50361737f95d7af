"""Small projects and expressions, written as a user would."""

import cProfile
import json
from textwrap import dedent

import pytest

from mendflow.base.errors import Failed
from mendflow.definition.expressions.template import Style, Value
from mendflow.definition.project import load_texts


def check(main=None, settings=None, inspect_action=None, **others):
    """Each workflow is YAML text, a document, or a list of steps."""

    def text(given):
        if isinstance(given, str):
            return dedent(given).lstrip("\n")
        return json.dumps({"steps": given} if isinstance(given, list) else given, indent=1)

    files = {f"workflows/{id}.yaml": text(given) for id, given in {"main": main, **others}.items() if given is not None}
    if settings is not None:
        files["mendflow.yaml"] = text(settings)
    return load_texts(files, "shop", inspect_action)


def project(*arguments, **keywords):
    checked = check(*arguments, **keywords)
    assert checked.errors == []
    return checked.project


def workflow(*arguments, **keywords):
    return project(*arguments, **keywords).workflows["main"]


def only_error(*arguments, **keywords):
    checked = check(*arguments, **keywords)
    assert checked.project is None
    (error,) = checked.errors
    return error


def calls_made(work):
    """A measure of work that no other load on the machine changes."""
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


def render(source, **names):
    return Value(source, Style(names)).render(names)


def failure(call, *arguments, **keywords):
    with pytest.raises(Failed) as raised:
        call(*arguments, **keywords)
    return raised.value.failure
