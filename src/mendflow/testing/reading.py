"""Reads test files into cases, and reports every mistake in them at once."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from mendflow.actions.replies import Reply as HttpReply
from mendflow.base.errors import Failed, Finding, Refused
from mendflow.base.json_forms import to_json
from mendflow.base.values import Json, decode, encode_exactly
from mendflow.definition import tree
from mendflow.definition.builtins import BUILTINS
from mendflow.definition.checks.findings import Findings, in_order
from mendflow.definition.declared import base_of
from mendflow.definition.documents import MOST_BYTES, Pointer, read_document
from mendflow.definition.inputs import input_mistakes
from mendflow.definition.layout import ways
from mendflow.definition.project import Project
from mendflow.definition.shapes import INVALID, Shape
from mendflow.definition.spelling import quoted, suggest
from mendflow.definition.units import duration
from mendflow.engine.limits import run_keys
from mendflow.explain.samples import sample
from mendflow.journal.address import from_path, without_indexes
from mendflow.testing import format
from mendflow.testing.cases import Case, Message, Reply

FOLDER = "tests"


def files_of(project: Project) -> list[Path]:
    found = (project.folder / FOLDER).glob("[!.]*") if project.folder else ()
    return sorted(file for file in found if file.suffix.lower() in (".yaml", ".yml"))


def read_cases(project: Project, files: Iterable[Path]) -> list[Case]:
    cases: list[Case] = []
    errors: list[Finding] = []
    for path in files:
        findings = Findings(os.path.relpath(path, project.folder))
        try:
            with path.open("rb") as stream:
                findings.document, findings.errors = read_document(stream.read(MOST_BYTES + 1), findings.file)
        except OSError as error:
            findings.errors.append(Finding(f"it cannot be read: {error.strerror}", findings.file))
        if findings.document is not None:
            cases += _Reader(project, findings).cases(findings.document.value, path.stem.removeprefix("test_"))
        errors += in_order([findings.errors])
    if errors:
        raise Refused(*errors, code="INVALID_TEST")
    return cases


def case_of(project: Project, written: Mapping[str, Json]) -> Case:
    """From the keys of a test, given in Python."""
    findings = Findings("")
    try:
        cases = _Reader(project, findings).cases(decode(encode_exactly(to_json(written))), "")
    except (TypeError, ValueError) as error:
        raise Refused(f"A test holds only JSON values: {error}", code="INVALID_TEST") from None
    if findings.errors:
        raise Refused(*(each.message for each in findings.errors), code="INVALID_TEST")
    cases[0].file, cases[0].lines = None, {}
    return cases[0]


def names_of(main: str, workflow: str, step: tree.Action, path: str) -> Iterator[str]:
    """What a test can call one call of an action, the most exact first."""
    if workflow == main:
        yield path
    yield f"{workflow}.{path}"
    for id in dict.fromkeys((step.id, base_of(step.id))):
        if workflow == main:
            yield id
        yield f"{workflow}.{id}"
    yield step.action


class _Reader:
    def __init__(self, project: Project, findings: Findings) -> None:
        self.project = project
        self.findings = findings
        self.error = findings.error

    def cases(self, value: Json, stem: str) -> list[Case]:
        is_suite = isinstance(value, dict) and "tests" in value
        shape: Shape = format.SUITE if is_suite else format.TESTS if isinstance(value, list) else format.TEST
        if (value := shape.clean(value, (), self.error)) is INVALID or self.findings.errors:
            return []
        if isinstance(value, list):
            return [self.case({}, test, (index,), stem) for index, test in enumerate(value)]
        if is_suite:
            return [self.case(value, test, ("tests", index), stem) for index, test in enumerate(value["tests"])]
        return [self.case({}, value, (), stem)]

    def case(self, shared: Json, own: Json, at: Pointer, stem: str) -> Case:
        def place(key: str) -> Pointer:
            return (key,) if key in shared and key not in own else (*at, key)

        test = shared | own | {key: shared.get(key, {}) | own.get(key, {}) for key in ("mocks", "secrets")}
        expect = test.get("expect", {})
        case = Case(
            workflow=test.get("workflow", stem),
            name=test.get("name") or (f"test {int(at[-1]) + 1}" if at else stem),
            input=test.get("input", {}),
            mocks={key: replies(mock) for key, mock in test["mocks"].items()},
            messages=tuple(
                Message(each["name"], each.get("body"), duration(each.get("after", 0)))
                for each in test.get("messages", ())
            ),
            secrets=test["secrets"],
            datastore=test.get("datastore", {}),
            now=format.moment(test["now"]) if "now" in test else None,
            expect=expect,
            file=self.findings.file,
            lines={(): self.findings.line(at)} | {(key,): self.findings.line((*at, "expect", key)) for key in expect},
        )
        workflows = self.project.workflows
        if case.workflow not in workflows:
            unknown = f"there is no workflow {quoted(case.workflow)}"
            lead = unknown if "workflow" in test else f"a test needs `workflow`, as {unknown}"
            self.error(place("workflow"), lead + suggest(case.workflow, workflows, "the project has"))
            return case
        # A body's annotation takes more than its schema does, such as a stored input. The start checks that.
        for mistake in () if workflows[case.workflow].body else input_mistakes(workflows[case.workflow], case.input):
            self.error(place("input"), mistake)
        for rule in workflows[case.workflow].keyed_rules():
            try:
                run_keys.compute(workflows[case.workflow], rule, case.input)
            except Failed as missing:
                self.error(place("input"), missing.failure.message)
        for key in case.mocks:
            self.action(case.workflow, key, (*at, "mocks", key) if key in own.get("mocks", ()) else ("mocks", key))
        for part in ("calls", "with"):
            for key in expect.get(part, ()):
                self.action(case.workflow, key, (*at, "expect", part, key))
        steps = ways(workflows[case.workflow])
        for key in expect.get("steps", ()):
            if (id := from_path(key).key) not in steps and not self.may_be_called(case.workflow, id):
                self.error((*at, "expect", "steps", key), f"there is no step {quoted(id)}{suggest(id, steps)}")
        return case

    def may_be_called(self, main: str, name: str) -> bool:
        """Whether a workflow in Python may have a step of this name."""
        owner, _, id = base_of(name).rpartition(".")
        is_action = ":" in name or name in BUILTINS
        workflows = self.project.workflows
        if not any(each.body for key, each in workflows.items() if is_action or key == (owner or main)):
            return False
        from mendflow.testing.python_steps import words_of

        return id.rpartition(":")[2] in words_of(self.project)

    def action(self, main: str, key: str, at: Pointer) -> None:
        name = without_indexes(key)
        named = (names_of(main, id, step, step.id) for id, step in self.actions(main))
        if any(name in names for names in named) or self.may_be_called(main, name):
            return
        choices = [step.id if id == main else f"{id}.{step.id}" for id, step in self.actions(main)]
        if isinstance(call := ways(self.project.workflows[main]).find(name), tree.Call):
            advice = f"; a child workflow runs for real, so name its actions, as `{call.workflow.source}.STEP`"
        elif elsewhere := [choice for choice in choices if choice.endswith(f".{name}")]:
            advice = f"; did you mean {quoted(elsewhere[0])}?"
        else:
            advice = suggest(name, choices)
        self.error(at, f"{quoted(name)} is no action of `{main}`{advice}")

    def actions(self, main: str) -> Iterator[tuple[str, tree.Action]]:
        """Each with its workflow, and those of `main` first."""
        for id in dict.fromkeys([main, *self.project.workflows]):
            steps = ways(self.project.workflows[id]).steps()
            yield from ((id, step) for step in steps if isinstance(step, tree.Action))


def replies(mock: Json) -> tuple[Reply, ...]:
    written: list[Json] = [
        {"error": each} if isinstance(each, str) else each for each in (mock if isinstance(mock, list) else [mock])
    ]
    return tuple(reply for each in written for reply in [_reply(each)] * each.get("times", 1))


def _reply(written: Json) -> Reply:
    takes, error = duration(written.get("takes", 0)), written.get("error")
    if "status" in written:
        headers = {name.lower(): str(value) for name, value in written.get("headers", {}).items()}
        answer = {"status": written["status"], "headers": headers, "body": written.get("body")}
        if written["status"] < 400:
            return Reply(answer, takes=takes)
        failure = HttpReply("The mock", written["status"], "", headers, b"").error().failure
        return Reply(error=failure.but(details=answer), takes=takes)
    if error in (None, "ok"):
        return Reply(written.get("output"), takes=takes, as_usual="output" not in written)
    if error == "timeout":
        return Reply(takes=math.inf, beats=takes)
    fields = {"type": error} if isinstance(error, str) else dict(error)
    failure = sample(fields.pop("type"))
    if "retry_after" in fields:
        fields["retry_after"] = duration(fields["retry_after"])
    fields["bases"] = (*fields.get("bases", ()), *failure.bases)
    return Reply(error=failure.but(**fields), takes=takes)
