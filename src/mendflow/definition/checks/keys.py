"""The keys under `concurrency`, `sequential` and `debounce` tell runs apart, and do not contradict each other."""

from mendflow.definition.checks.findings import Findings
from mendflow.definition.compile import is_computed
from mendflow.definition.spelling import quoted
from mendflow.definition.tree import Workflow


def check_keys(workflow: Workflow, findings: Findings) -> None:
    """Reports the keys that cannot do what they are written for."""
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
