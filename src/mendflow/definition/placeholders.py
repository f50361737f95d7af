"""Steps that stand for something an import could not convert."""

PREFIX = "placeholder:"


def is_placeholder(action: str) -> bool:
    return action.startswith(PREFIX)


def unfilled_message(action: str) -> str:
    return (
        f"this step is a placeholder for `{action.removeprefix(PREFIX)}`, which the import could not convert; replace "
        "it with a built-in action, a `set`, or `module:function` for a Python function that takes its `with`"
    )
