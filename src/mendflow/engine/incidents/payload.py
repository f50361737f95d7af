"""An error workflow's input. It has ByteChef's fields and Floogos's beside our own, so their templates work."""

from mendflow.base.errors import Failure
from mendflow.base.values import Json, iso
from mendflow.definition.declared import EACH, base_of
from mendflow.definition.layout import ways
from mendflow.definition.tree import Workflow
from mendflow.engine.transaction import TxCore
from mendflow.engine.views.viewer import run_url
from mendflow.journal.entries import Entries
from mendflow.journal.fields import ENDED, STARTED
from mendflow.store.queries.runs import RunRow

MOST_LOGS = 1000


def of_workflow(core: TxCore, workflow: Workflow, run: str | None = None, *, is_dev: bool = False) -> dict[str, Json]:
    """The part of the input that describes the workflow."""
    return {
        "execution": {"jobId": run, "url": run and run_url(core, run), "autoRecoveryAttempts": 0},
        "workflow": {
            "projectId": core.catalog.name,
            "projectWorkflowId": workflow.id,
            "workflowId": workflow.id,
            "label": workflow.name,
        },
        "environment": "development" if is_dev else "production",
        "failed_workflow_id": workflow.id,
        "failed_workflow_name": workflow.name,
        "workflow_instance_id": run,
        "is_production": not is_dev,
        "is_dev": is_dev,
        "execution_logs": [],
        "labels": {},
        "input": None,
    }


def of_run(core: TxCore, row: RunRow, workflow: Workflow, input: Json, recent: Entries) -> dict[str, Json]:
    """The part of the input that describes the workflow and its run, with secrets masked."""
    about = of_workflow(core, workflow, row.id, is_dev=bool(row.is_dev))
    about["execution"]["autoRecoveryAttempts"] = row.recoveries
    return about | {"execution_logs": core.vault.mask(logs(workflow, recent)), "input": core.vault.mask(input)}


def of_error(
    core: TxCore, about: dict[str, Json], workflow: Workflow, error: Failure, last_data: Json
) -> dict[str, Json]:
    """The whole input: `about` with the error added. `error` must be masked already, as `about` is."""
    stack = next((link.stack for link in error.chain() if link.stack), None)
    execution = {"error": {"message": error.message, "stackTrace": stack}, "lastTaskExecuted": error.step}
    return about | {
        "execution": about["execution"] | execution,
        "error_message": error.message,
        "error_type": "code_error" if error.from_code else "module_error",
        "error_stack": stack,
        "failed_node": _label(workflow, error.step),
        "timestamp": iso(core.now()),
        "last_data": last_data if last_data is about["input"] else core.vault.mask(last_data),
        "error": error.public(),
    }


def without_data(payload: dict[str, Json]) -> dict[str, Json]:
    """The input without the run's data and the errors' details, for `include_data: false`."""

    def bare(error: Json) -> Json:
        return error and {name: value for name, value in error.items() if name != "details"} | {
            "cause": bare(error["cause"])
        }

    kept = {name: value for name, value in payload.items() if name not in ("last_data", "input")}
    return kept | {"error": bare(payload["error"]), "labels": {}}


def _label(workflow: Workflow, id: str | None) -> str | None:
    step = ways(workflow).find(id)
    return (step and step.name) or id


def logs(workflow: Workflow, entries: Entries) -> list[dict[str, Json]]:
    """A line for each step that did work of its own, or failed by itself."""
    lines, found = [], ways(workflow)
    for address, ended in sorted(entries.each(ENDED), key=lambda pair: pair[1].seq):
        step = found.find(id := address.step)
        does_work = base_of(id) != EACH if workflow.body is not None else step is not None and not step.bodies()
        if ended.status in ("skipped", "cancelled") or (ended.error is None and not does_work):
            continue
        started = entries.at(address, STARTED)
        took = round((ended.at - started.at) * 1000) if started else 0
        line = {"node": (step and step.name) or id, "status": "error" if ended.error else "ok", "duration_ms": took}
        lines.append(line | {"error": ended.error.message} if ended.error else line)
    return lines[-MOST_LOGS:]
