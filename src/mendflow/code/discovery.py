"""Finds the workflows that modules define, and describes each as a document."""

import inspect
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

from mendflow.actions import Actions
from mendflow.base.errors import Finding, Unavailable
from mendflow.base.json_forms import to_json
from mendflow.code.decorators import WorkflowFunction
from mendflow.code.source import Source
from mendflow.definition.checks.findings import Findings
from mendflow.definition.documents import Document, allowances
from mendflow.definition.found import Found, Module

Flow = WorkflowFunction[..., object]


def discover(actions: Actions, folder: Path | None, modules: Sequence[Module], given: Iterable[object]) -> Found:
    """The `given` workflows, and those that the modules define or import."""
    found = Found()
    actions.reload_if_changed()
    candidates = list(given)
    if strays := [each for each in candidates if not isinstance(each, WorkflowFunction)]:
        raise TypeError(f"`workflows` takes functions that have `@mendflow.workflow`, and {strays[0]!r} is none")
    for module in modules:
        try:
            candidates += vars(actions.module(module.name)).values()
        except (Exception, SystemExit) as error:
            found.unimported[module.name] = _import_error(actions, folder, module, error)
    # `isinstance` would wake a lazy object, such as Django's settings.
    flows: list[Flow] = [each for each in candidates if type(each) is WorkflowFunction]
    for flow in {(each.id, each.reference): each for each in flows}.values():
        found.workflows.append((str(flow.id), _described(actions, folder, flow)))
    return found


def _described(actions: Actions, folder: Path | None, flow: Flow) -> Findings:
    code = inspect.unwrap(flow.fn).__code__
    document = Document({"body": flow.reference}, [code.co_firstlineno, {}])
    findings = Findings(_shown(code.co_filename, folder), document)
    source = Source(flow.fn)
    document.allowed = allowances(source.text, source.first_line)
    for line, name, message in source.remarks():
        document.lines[1][line] = [line, None]
        findings.warn(name, (line,), message) if name else findings.error((line,), message)
    if not isinstance(flow.id, str) or not flow.id or not flow.id.isprintable() or "/" in flow.id:
        findings.error((), f"a workflow's `id` is text without `/`, and {flow.id!r} will not do")
    for key in flow.keys.keys() & {"input", "body"}:
        findings.error((), f"`{key}` is not a key of `@workflow`; it comes from the function itself")
    try:
        document.value = to_json(flow.document())
        actions.keep_body(flow.reference)
    except Unavailable as error:
        findings.error((), f"the workflow cannot be found again by its name: {error}")
    except Exception as error:  # a model's own schema may raise anything
        findings.error((), f"the keys or the input of `{flow.id}` have no JSON form: {error}")
    return findings


def _import_error(actions: Actions, folder: Path | None, module: Module, error: BaseException) -> Finding:
    """It points at the innermost line of the project's own."""
    file, line, cause = module.file, module.line, f"{type(error).__name__}: {error}"
    frames: list[traceback.FrameSummary] = actions.modules.frames_of(error)
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        file, line, cause = _shown(error.filename, folder), error.lineno or 1, f"{type(error).__name__}: {error.msg}"
    elif frames:
        file, line = _shown(frames[-1].filename, folder), frames[-1].lineno or 1
    return Finding(f"cannot import {module.name!r}: {cause}", file, line)


def _shown(file: str, folder: Path | None) -> str:
    """The path from the project's folder, if the file is in it."""
    path = Path(file).absolute()
    return path.relative_to(folder).as_posix() if folder and path.is_relative_to(folder) else file
