"""What the model may ask for."""

import world

TOTALS = {"A7": 40}


def look_up(order: str) -> dict:
    """The order's id and total."""
    world.happen(f"look up {order}")
    if order not in TOTALS:
        raise LookupError(f"there is no order {order}")
    return {"id": order, "total": TOTALS[order]}


def ask_for_approval(question: str) -> None:
    """Would post the question in a chat."""
    world.happen(f"ask {question}")


def refund(order: str, amount: int) -> dict:
    """Pays the customer, each time that it is called."""
    world.happen(f"refund {order}")
    return {"refunded": amount}


def find_refund(order: str, amount: int) -> dict | None:
    """What `refund` would have answered, if it did pay."""
    return {"refunded": amount} if f"refund {order}" in world.events() else None
