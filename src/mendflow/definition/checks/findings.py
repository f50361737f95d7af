"""Collects what is wrong with one file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from mendflow.base.errors import Finding
from mendflow.definition.documents import Document, Pointer

WarningName = Literal[
    "call-instead-of-redrive",
    "expression-stays-text",
    "ignore-skips-rest",
    "loop-without-list",
    "misspelt-error",
    "retries-exceed-timeout",
    "server-error-not-retried",
    "timeout-not-retried",
    "undo-never-runs",
    "unheard-break",
    "unheard-failure",
    "unreachable-handler",
    "unsteady-body",
    "unused-error-workflow",
]


@dataclass(slots=True)
class Findings:
    file: str
    document: Document | None = None
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def line(self, at: Pointer) -> int:
        return self.document.line(at) if self.document else 1

    def error(self, at: Pointer, message: str) -> None:
        self.errors.append(Finding(message, self.file, self.line(at)))

    def warn(self, name: WarningName, at: Pointer, message: str) -> None:
        """Says nothing if a comment allows it there, or on anything around it."""
        allowed = self.document.allowed if self.document else {}
        if not any(name in allowed.get(self.line(at[:depth]), ()) for depth in range(len(at) + 1)):
            silencer = f" (if it is meant, add the comment `# mendflow: allow {name}`)"
            can_comment = not self.file.lower().endswith(".json")
            self.warnings.append(Finding(message + silencer * can_comment, self.file, self.line(at)))


def in_order(lists: Iterable[list[Finding]]) -> list[Finding]:
    """File by file and line by line, each finding once."""
    ordered = (finding for findings in lists for finding in sorted(findings, key=lambda finding: finding.line or 0))
    return list({str(finding): finding for finding in ordered}.values())
