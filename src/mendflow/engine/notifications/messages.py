"""What a notification says."""

import shlex

import msgspec

from mendflow.base.errors import Failure
from mendflow.base.values import iso
from mendflow.engine.transaction import Tx
from mendflow.engine.views.viewer import run_url

UNDELIVERED = "NotificationError"  # the type of an incident about messages that a channel did not take
_LONGEST_CAUSE = 1000


class Message(msgspec.Struct, kw_only=True):
    """The body of a webhook; the messengers get it as `text`."""

    event: str
    title: str
    project: str
    workflow: str
    at: str
    count: int = 1
    step: str | None = None
    type: str | None = None
    cause: str | None = None
    run: str | None = None
    incident: str | None = None
    group: str | None = None
    kind: str | None = None  # the incident's kind
    link: str | None = None
    command: str | None = None  # the command that recovers the work, or else shows it
    is_dev: bool = False
    labels: dict[str, str] = {}  # of the run

    @property
    def subject(self) -> str:
        """One line that names the project, the workflow and the event."""
        about = f"{self.project}/{self.workflow}" if self.workflow else self.project
        return f"{about}: {self.title}{' (development run)' * self.is_dev}"

    @property
    def text(self) -> str:
        """The whole message as plain text."""
        lines = {
            "Step": self.step,
            "Cause": self.type and f"{self.type}: {self.cause}",
            "Count": self.count,
            "Run": self.run,
            "Labels": ", ".join(f"{name}={value}" for name, value in self.labels.items()),
            "Link": self.link,
            "Next": self.command,
        }
        return "\n".join([self.subject, *(f"{name}: {value}" for name, value in lines.items() if value)])


def compose(tx: Tx, event: str, title: str, workflow: str, run: str | None, error: Failure | None) -> Message:
    """Builds a message about a workflow or one of its runs. `error` must be masked already."""
    core = tx.core
    return Message(
        event=event,
        title=title,
        project=core.catalog.name,
        workflow=workflow,
        at=iso(tx.now),
        step=error.step if error else None,
        type=error.type if error else None,
        cause=error.message[:_LONGEST_CAUSE] if error else None,
        run=run,
        link=run_url(core, run) if run else core.catalog.settings.public_url,
        command=f"mendflow show {run}" if run else f"mendflow incidents --workflow {shlex.quote(workflow)}",
    )
