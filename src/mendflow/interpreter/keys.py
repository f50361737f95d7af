"""An action's idempotency key, which outlives attempts, crashes and redrives."""

from mendflow.base.values import Json, decode, encode, encode_sorted
from mendflow.definition.compile import fingerprint
from mendflow.journal.address import Address
from mendflow.journal.records import Carry


def seed(run_id: str, address: Address, salt: str | None) -> str:
    """What the idempotency key of the step at this address is a hash of."""
    return address.as_seed(salt or run_id)


def inherited_salt(run_id: str, carry: Carry, shown: Json) -> str | None:
    """Keeps the key that the step had before this redrive, unless a person has changed its parameters."""
    return None if carry.edited and not are_unchanged(run_id, carry, shown) else carry.salt


def are_unchanged(run_id: str, carry: Carry, shown: Json) -> bool:
    """Whether the parameters are those that the step had. A redrive has another `run.id`, and that is no change."""
    return bool(shown == carry.value or with_run_id(shown, carry.runs, run_id) == carry.value)


def item_digest(item: Json) -> str:
    """Tells whether a loop's item is still the one for which a step got its key."""
    return fingerprint(encode_sorted(item))


def with_run_id(params: Json, earlier: list[str], run_id: str) -> Json:
    """The parameters with `run_id` wherever they hold the id of one of the earlier runs."""
    data = encode(params)
    for id in earlier:
        data = data.replace(id.encode(), run_id.encode())
    return decode(data)
