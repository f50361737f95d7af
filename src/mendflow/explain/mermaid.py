"""An explanation as a Mermaid flowchart: the steps from top to bottom, and dotted lines for where errors go."""

import re

from mendflow.explain import wording
from mendflow.explain.views import UNLIMITED_ATTEMPTS, Explanation, StepPaths, Taker

_STYLES = {
    "completed": "fill:#e6f4ea,stroke:#1e8e3e,color:#111",
    "warning": "fill:#fef7e0,stroke:#b06000,color:#111",
    "failed": "fill:#fce8e6,stroke:#c5221f,color:#111",
}


def diagram(explanation: Explanation) -> str:
    chart = _Chart(explanation)
    chart.steps(None)
    for step in explanation.steps:
        chart.errors(step)
    styles = [f"classDef {status} {style}" for status, style in _STYLES.items()]
    return "\n  ".join(["flowchart TD", *chart.lines, *styles]) + "\n"


class _Chart:
    def __init__(self, explanation: Explanation) -> None:
        self.lines: list[str] = []
        self._ids = {step.id: f"s{number}" for number, step in enumerate(explanation.steps)}
        self._nodes: dict[str, str] = {}
        self._inside: dict[str | None, list[StepPaths]] = {}
        for step in explanation.steps:
            if step.role == "step":
                self._inside.setdefault(step.parent, []).append(step)

    def steps(self, holder: StepPaths | None) -> None:
        steps = self._inside.get(holder.id if holder else None, [])
        for step in steps:
            if step.id in self._inside:
                self.lines.append(f"subgraph {self._ids[step.id]} [{_label(step.id)}]")
                self.steps(step)
                self.lines.append("end")
            else:
                attempts = [f"{step.attempts:,} attempts"] * (1 < step.attempts < UNLIMITED_ATTEMPTS)
                self.lines.append(f"{self._ids[step.id]}[{_label(step.id, *attempts)}]")
        # These kinds hold lists that do not follow one another.
        if len(steps) > 1 and not (holder and holder.kind in ("if", "try", "router", "parallel")):
            self.lines.append(" --> ".join(self._ids[step.id] for step in steps))

    def errors(self, step: StepPaths) -> None:
        edges: dict[str, list[str]] = {}
        for path in step.paths if step.role == "step" else ():
            for taker in path.takers:
                errors = ", ".join(path.errors) + (f" when {taker.when}" if taker.when else "")
                edges.setdefault(self._outcome(taker), []).append(errors)
        for node, labels in edges.items():
            self.lines.append(f"{self._ids[step.id]} -.->|{_label(*labels)}| {node}")

    def _outcome(self, taker: Taker) -> str:
        effects = [effect for effect in wording.effects(taker) if taker.status != "failed" or "skips" not in effect[:5]]
        shape = f"([{_label(wording.who(taker), *effects)}]):::{taker.status}"
        is_new = shape not in self._nodes
        node = self._node(shape)
        if is_new and wording.needs_telling(taker):
            for name in taker.told or ["nobody is told"]:
                self.lines.append(f"{node} --> {self._node('{{' + _label(name) + '}}')}")
        return node

    def _node(self, shape: str) -> str:
        if shape not in self._nodes:
            self._nodes[shape] = f"n{len(self._nodes)}"
            self.lines.append(self._nodes[shape] + shape)
        return self._nodes[shape]


def _label(*lines: str) -> str:
    """Whatever Mermaid or HTML could read as syntax is written as an entity."""
    return '"' + "<br>".join(re.sub(r"[^\w ,.:→=-]", lambda found: f"#{ord(found[0])};", each) for each in lines) + '"'
