"""Computes a run's concurrency key and its debounce key from its input."""

from collections.abc import Callable

from mendflow.base.errors import Failed, Failure, Refused
from mendflow.base.values import Json, encode
from mendflow.definition.compile import fingerprint
from mendflow.definition.tree import Debounce, KeyLimit, Workflow
from mendflow.engine.exposure import harmless
from mendflow.secrets import Vault
from mendflow.secrets.spellings import printable
from mendflow.store.packing import is_confidential

_LONGEST_SHOWN = 200


def compute(workflow: Workflow, rule: KeyLimit | Debounce, input: Json) -> str:
    """The key, from a run's input. Raises `Failed` if it is missing or empty."""
    try:
        key: str | None = rule.key.render(_names(workflow, input))
    except Failed as error:
        key, reason = None, error.failure.message
    else:
        reason = f"{rule.key.source} gives nothing"
    if not key:
        raise Failed(Failure("DataError", f"This start has no key for `{rule.written_as}`: {reason}"))
    return key


def _names(workflow: Workflow, input: Json) -> dict[str, Json]:
    return dict.fromkeys(workflow.input_names, input) | {"vars": workflow.vars}


def require(vault: Vault, workflow: Workflow, rule: KeyLimit | Debounce, input: Json) -> str:
    """The key of a start that has a caller, who is refused if there is none."""
    try:
        return compute(workflow, rule, input)
    except Failed as error:
        hidden = f"This start has no key for `{rule.written_as}`, which is {rule.key.source}"
        message = hidden if workflow.confidential else vault.mask_text(error.failure.message)
        raise Refused(message, code="INVALID_INPUT") from None


def refuse_if_missing(vault: Vault, workflow: Workflow, input: Json) -> None:
    """Refuses a start that lacks the concurrency key of its workflow."""
    if workflow.key_limit is not None:
        require(vault, workflow, workflow.key_limit, input)


def digest(workflow: Workflow, *parts: object) -> str:
    """What the store compares in place of a key, which may be long, secret or confidential."""
    return fingerprint(encode([workflow.id, *parts]))


def shown(vault: Vault, run: str, workflow: Workflow, rule: KeyLimit | Debounce, input: Json, key: str) -> str | None:
    """The key as it may be stored in the clear and shown, or None for a confidential run."""
    if not key or workflow.confidential or is_confidential(run):
        return None
    text = vault.mask_text(harmless(vault, rule.key, _names(workflow, input), key))
    return printable(text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…")


def masked(vault: Vault, stored: str, source: Callable[[], Json]) -> str:
    """A key that `shown` gave, without the secrets that were set since. `source` gives what it was computed from."""
    masker = vault.for_showing()
    if len(stored) <= _LONGEST_SHOWN:
        return masker.mask_text(stored)
    return masker.mask_text(masker.hide_cut_secret(stored[:-1], encode(source()))) + stored[-1]
