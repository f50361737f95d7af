"""A scripted model. To use a real one, call it in `complete`."""

from dataclasses import dataclass, field
from typing import Any

import world


@dataclass
class Message:
    """One entry of the transcript. An assistant's message with a `tool` asks for that tool to be called."""

    role: str
    content: Any = None
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


def complete(transcript: list[Message]) -> Message:
    """The model's next message."""
    world.happen(f"turn {1 + sum(message.role == 'assistant' for message in transcript)}")
    match transcript[-1]:
        case Message(role="user", content=text):
            return Message("assistant", tool="look_up", arguments={"order": text.split()[1]})
        case Message(content={"id": order, "total": total}):
            return Message("assistant", tool="refund", arguments={"order": order, "amount": total})
        case Message(content={"refunded": amount}):
            return Message("assistant", f"We have refunded {amount} euros.")
        case Message(content=outcome):
            return Message("assistant", f"Sorry, I could not refund it: {outcome['error']}.")
