"""Any `.py` file under workflows/ may define workflows. A step does the work, and the workflow decides."""

import logging
from dataclasses import dataclass
from typing import Any

import mendflow


@dataclass
class Guest:
    name: str = ""


@mendflow.step(retry={"attempts": 3, "delay": "1s"}, idempotent=True)
def greet(name: str) -> str:
    if not name:
        raise mendflow.StepError("there is nobody to greet", type="MissingName", retryable=False)
    return f"Hello, {name}!"


@mendflow.workflow
async def hello(guest: Guest) -> dict[str, str]:
    return {"greeting": await greet(guest.name)}


@mendflow.step(idempotent=True)
def tell(text: str) -> None:
    logging.getLogger(__name__).error(text)  # send an email or a message here, to reach a person


@mendflow.workflow(triggers=[{"error": {"watch": "all"}}])
async def alert(failure: dict[str, Any]) -> None:
    where = failure["failed_node"] or failure["incident"]["kind"]  # stuck work and a missed schedule have no step
    await tell(f"{failure['failed_workflow_id']} needs a look ({where}): {failure['error_message']}")
