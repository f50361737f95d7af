"""What a workflow may not do, though each of its keys has the right shape."""

from mendflow.definition import tree
from mendflow.definition.builtins import BUILTINS, FUNCTION
from mendflow.definition.checks.findings import Findings
from mendflow.definition.compile import is_computed
from mendflow.definition.expressions.template import Value
from mendflow.definition.inputs import schema_mistakes
from mendflow.definition.spelling import quoted

_LOOPS = (tree.ForEach, tree.Repeat)
_ALWAYS_TRUE = ("http", "sql", "shell")


def check_rules(workflow: tree.Workflow, findings: Findings) -> None:
    rules = _Rules(findings)
    rules.steps(workflow.steps, None, False)
    rules.handlers(workflow.on_error, workflow.steps, None, False)
    rules.steps(workflow.finalize, "`finalize`", False)
    triggers = workflow.source["document"].get("triggers", ())
    for index in [index for index, trigger in enumerate(triggers) if "error" in trigger][1:]:
        findings.error(("triggers", index), "a workflow has at most one `error` trigger; merge this into the first")
    if workflow.input_schema is not None and workflow.body is None:  # a body's is made from its annotation
        for at, message in schema_mistakes(workflow.input_schema):
            findings.error(("input", *at), message)
    _check_keys(workflow, findings)


def _check_keys(workflow: tree.Workflow, findings: Findings) -> None:
    """The keys of `concurrency`, `sequential` and `debounce` tell runs apart, and do not contradict each other."""
    document = workflow.source["document"]
    if isinstance(document.get("concurrency"), dict) and document.get("sequential"):
        findings.error(
            ("concurrency",),
            "`concurrency` cannot have a `key` beside `sequential`; give the key to `sequential`, and a number to this",
        )
    for rule in workflow.keyed_rules():
        at, source = (rule.written_as, "key"), rule.key.source
        for name in sorted(rule.key.names & {"now", "uuid"}):
            findings.error(at, f"a key must be the same whenever it is computed, so it cannot call `{name}()`")
        if "request" in rule.key.names and workflow.webhooks:
            findings.error(at, "a key cannot read `request`, which only a webhook's starts have; read `input`")
        if not is_computed(source) and source.startswith(("input.", "input[")):
            findings.error(at, f'{quoted(source)} is the same text for every run; write "{{{{ {source} }}}}"')


class _Rules:
    """`aside` names the handler's route, `undo`, `finalize` or `verify` that the steps are in, if any."""

    def __init__(self, findings: Findings) -> None:
        self.error = findings.error

    def steps(self, steps: tree.Steps, aside: str | None, in_loop: bool) -> None:
        for step in steps:
            if isinstance(step, tree.Exit):
                self.exit(step, aside, in_loop)
            if isinstance(step, tree.Action):
                self.literal_parameters(step)
                if step.verify:
                    self.verify(step.verify)
            if isinstance(step, tree.WaitFor) and step.remind:
                self.steps(step.remind.steps, "`remind`", False)
            if isinstance(step, tree.Effect) and step.undo:
                if aside:
                    self.error(
                        (*step.pointer, "undo"),
                        f"`undo` is not allowed inside {aside}, which is never undone; remove it",
                    )
                self.steps(step.undo, "`undo`", False)
            for body in step.bodies():
                self.steps(body, aside, in_loop or isinstance(step, _LOOPS))
            self.handlers(step.on_error, (step,), aside, in_loop)
            self.steps(step.finalize, "`finalize`", False)

    def handlers(self, handlers: tuple[tree.Handler, ...], over: tree.Steps, aside: str | None, in_loop: bool) -> None:
        for handler in handlers:
            if aside and handler.then not in ("resume", "ignore"):
                self.error(
                    (*handler.pointer, "then"),
                    f"`{handler.then}` is not allowed inside {aside}; use `resume` or `ignore`, or let the error out",
                )
            if handler.steps:
                may_be_in_loop = in_loop or any(isinstance(step, _LOOPS) for step in tree.descend(over))
                self.steps(handler.steps, "a handler's `steps`", may_be_in_loop)

    def verify(self, verify: tree.Verify) -> None:
        self.steps(verify.steps, "`verify`", False)
        for last in tree.last_steps(verify.steps):
            if isinstance(last, tree.Action) and last.action in _ALWAYS_TRUE:
                self.error(
                    last.pointer,
                    f"this `verify` ends in `{last.action}`, whose output is always true, so it would always say that "
                    "the action happened; end it with a `set` that gives the action's output, or null if it did not",
                )

    def exit(self, step: tree.Exit, aside: str | None, in_loop: bool) -> None:
        at = (*step.pointer, "exit")
        if step.target == "workflow" and aside:
            self.error(at, f"`exit: workflow` is not allowed inside {aside}; `exit: route` ends these steps")
        if step.target == "loop" and not in_loop:
            self.error(at, "`exit: loop` has no `for_each` or `repeat` to end here; use `exit: route`")

    def literal_parameters(self, step: tree.Action) -> None:
        for name, remedy in BUILTINS.get(step.action, FUNCTION).literal:
            for at, _ in step.params.expressions() if isinstance(step.params, Value) else ():
                inside = at[len(step.pointer) + 1 :]
                if inside[:1] == (name,) or (not inside and step.action == "sql"):
                    self.error(at, f"the `{name}` of `{step.action}` cannot come from an expression; {remedy}")
