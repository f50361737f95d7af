"""Warnings about retries that a timeout or an unknown outcome defeats."""

import math

from mendflow.definition import tree
from mendflow.definition.builtins import sends_key
from mendflow.definition.checks.error_types import ANCESTORS
from mendflow.definition.checks.findings import Findings
from mendflow.definition.checks.handlers import written
from mendflow.definition.checks.references import Survey
from mendflow.definition.compile import is_computed

_REMEDY = "set `idempotent: true` if repeating it is safe, add a `verify` that finds out, or set `idempotent: false`"
_OF_A_5XX = ("ServiceError", "ConnectionError")


def total_wait(policy: tree.Backoff) -> float:
    """Between the first attempt and the last, before jitter."""
    waits = policy.attempts - 1
    if policy.backoff == 1 or not 0 < policy.delay < policy.max_delay:
        return waits * policy.wait_after(1)
    growing = min(waits, math.ceil(math.log(policy.max_delay / policy.delay, policy.backoff)))
    growth = (float(policy.backoff) ** growing - 1) / (policy.backoff - 1)
    return policy.delay * growth + (waits - growing) * policy.max_delay


def defeated(survey: Survey) -> None:
    """A step that has a `verify`, or says `idempotent` itself, has decided what becomes of an unknown outcome."""
    for id, workflow in survey.workflows.items():
        defaults = {**survey.settings.defaults, **written(workflow, ()).get("defaults", {})}
        for step in survey.steps[id]:
            if isinstance(step, tree.Effect) and step.retry.attempts > 1:
                own = written(workflow, step.pointer)
                given = defaults | own
                if "retry" in given:
                    _too_many_waits(survey.findings[id], workflow, step)
                if not isinstance(step, tree.Action) or step.verify or "idempotent" in own:
                    continue
                _server_error_not_retried(survey.findings[id], step)
                timeout = given.get("timeout", {})
                limits_attempts = not isinstance(timeout, dict) or "attempt" in timeout or "heartbeat" in timeout
                chosen = "retry" in given and limits_attempts and ("retry" in own or "timeout" in own)
                if chosen:
                    _timeout_not_retried(survey.findings[id], step)


def _too_many_waits(findings: Findings, workflow: tree.Workflow, step: tree.Effect) -> None:
    waits = total_wait(step.retry)
    for limit, whose in ((step.timeout.total, "its `timeout.total`"), (workflow.timeout, "the workflow's `timeout`")):
        if limit is not None and waits >= limit:
            message = (
                f"the {step.retry.attempts:,} attempts of `{step.id}` cannot fit {whose} of {limit:,.10g}s, as the "
                f"waits between them take {waits:,.10g}s; lower `attempts` or `delay`, or raise the timeout"
            )
            return findings.warn("retries-exceed-timeout", (*step.pointer, "retry"), message)
    return None


def _server_error_not_retried(findings: Findings, step: tree.Action) -> None:
    params, listed = step.params.source, step.retry.errors
    matched = ({type, *ANCESTORS} for type in _OF_A_5XX)
    is_meant = any((listed is None or types & listed) and not types & step.retry.excepted for types in matched)
    if is_meant and sends_key(step.action, params) and not step.idempotent(params):
        message = (
            f"`{step.id}` has a `retry`, but a {params['method'].upper()} that gets a 500, 502 or 504 may have taken "
            f"effect and is not retried; {_REMEDY}"
        )
        findings.warn("server-error-not-retried", (*step.pointer, "retry"), message)


def _timeout_not_retried(findings: Findings, step: tree.Action) -> None:
    params = step.params.source
    depends = step.action == "http" and is_computed(params.get("method") if isinstance(params, dict) else params)
    if (step.timeout.attempt or step.timeout.heartbeat) and not depends and not step.idempotent(params):
        message = (
            f"`{step.id}` has a `retry` and a `timeout`, but an attempt that times out may have taken effect and is "
            f"not retried; {_REMEDY}"
        )
        findings.warn("timeout-not-retried", (*step.pointer, "timeout"), message)
