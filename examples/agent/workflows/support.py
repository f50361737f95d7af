"""A support agent: the model chooses tools until it has an answer, and a person approves each refund."""

import model
import tools
from model import Message

import mendflow

MOST_TURNS = 20

think = mendflow.step(model.complete, id="think", idempotent=True, retry=5, timeout="2m")
ask_for_approval = mendflow.step(tools.ask_for_approval, idempotent=True)
TOOLS = {
    "look_up": mendflow.step(tools.look_up, idempotent=True),
    "refund": mendflow.step(tools.refund, verify={"steps": tools.find_refund, "after": "1s"}),
}


@mendflow.workflow
async def support(request: str) -> str:
    transcript = [Message("user", request)]
    for _ in range(MOST_TURNS):
        reply = await think(transcript)
        if reply.tool is None:
            return reply.content
        transcript += [reply, Message("tool", await use(reply.tool, reply.arguments))]
    raise RuntimeError(f"The model had no answer after {MOST_TURNS} turns")


async def use(tool: str, arguments: dict) -> dict:
    """The tool's result, or its error for the model to read. A tool in doubt stops the run for a person instead."""
    if tool == "refund" and not await is_approved(f"{tool} {arguments['amount']} for {arguments['order']}?"):
        return {"error": "it was not approved"}
    try:
        return await TOOLS[tool](**arguments)
    except mendflow.StepFailed as error:
        return {"error": str(error)}


async def is_approved(question: str) -> bool:
    """Only a plain yes within three days counts."""
    await ask_for_approval(question)
    try:
        return await mendflow.wait_for("approval", timeout="3d") is True
    except TimeoutError:
        return False
