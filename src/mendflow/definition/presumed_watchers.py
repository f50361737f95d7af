"""Which broken workflows may be watchers, going by their text, as their triggers cannot be read.

Each is presumed to watch everything until it is mended. Then the runs that it was not meant to get are cancelled.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mendflow.base.values import Json
from mendflow.definition.checks.references import Survey
from mendflow.definition.compile import INCIDENT_KINDS
from mendflow.definition.unimported import Unimported, text_of

_WORDS = (re.compile(r"\berror\b"), re.compile(r"\bwatch\b"))
_WITHOUT_DATA = re.compile(r"include_data\W*false", re.IGNORECASE)


def in_documents(survey: Survey, ids: Iterable[str], folder: Path) -> Iterator[tuple[str, Json]]:
    """Those of the broken workflows that may watch more than can be read, each with its presumed trigger."""
    for id in ids:
        workflow, findings = survey.workflows.get(id), survey.findings.get(id)
        trigger = workflow.error_trigger if workflow else None
        is_spoilt = findings is not None and "triggers" in findings.wrong_keys
        if findings is None or (trigger and trigger.watch and not is_spoilt):
            continue
        text = "" if workflow and workflow.body else text_of(folder / findings.file)
        if (trigger and is_spoilt) or _speaks_of_watching(text):
            yield id, _trigger(text, include_data=trigger is None or trigger.include_data)


def in_modules(survey: Survey, modules: Iterable[Unimported]) -> Iterator[tuple[str, Json]]:
    """The same for the functions of modules that could not be imported."""
    for module in modules:
        for each in module.workflows:
            if each.id not in survey.findings and _speaks_of_watching(each.triggers):
                yield each.id, _trigger(each.triggers, include_data=True)


def _speaks_of_watching(text: str) -> bool:
    return all(word.search(text) for word in _WORDS)


def _trigger(text: str, *, include_data: bool) -> Json:
    kinds = [kind for kind in INCIDENT_KINDS if kind != "recovered"]
    return {"watch": ["*/*"], "kinds": kinds, "include_data": include_data and not _WITHOUT_DATA.search(text)}
