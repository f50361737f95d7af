"""A run's labels: how they are computed, stored, indexed and shown.

They lie in the run's row, sealed like its input. The index holds only digests. For labels that had to be sealed those
are made with the store's key, so that nobody who reads the store can test a guess.
"""

import contextlib
import hashlib
import uuid
from collections.abc import Mapping

from mendflow.base.errors import Failed, Refused
from mendflow.base.values import Json, decode, encode, iso
from mendflow.definition.expressions.runtime import as_text
from mendflow.definition.tree import Workflow
from mendflow.engine.exposure import harmless
from mendflow.secrets import Vault
from mendflow.store.database import Db
from mendflow.store.packing import is_confidential, is_in_clear, opened, seal, unseal
from mendflow.store.queries import labels as index
from mendflow.store.queries.runs import RunRow

Labels = dict[str, str]

LONGEST = 500
_MOST_ASKED = 20


def attach(
    vault: Vault, row: RunRow, workflow: Workflow, input: Json, request: Json = None, *, kept: bytes | None = None
) -> None:
    """Gives a new run its labels. `kept` has those of the run that it redrives, which win over new values."""
    if not (workflow.labels or kept):
        return
    names = dict.fromkeys(workflow.input_names, input) | {"request": request, "vars": workflow.vars}
    names |= {"now": lambda: iso(row.started_at), "uuid": lambda: str(uuid.uuid4())}
    found: Labels = {}
    for name, template in workflow.labels:
        with contextlib.suppress(Failed, ValueError):  # a label must never keep a run from starting
            if (value := template.render(names)) is not None and 0 < len(text := as_text(value)) <= LONGEST:
                found[name] = harmless(vault, template, names, text)
    found |= decode(unseal(vault, kept)) if kept else {}
    row.labels = seal(vault, encode(found), is_confidential(row.id)) if found else None


def enter(vault: Vault, db: Db, row: RunRow) -> None:
    """Adds a new run that has labels to the index."""
    assert row.labels is not None
    labels = decode(unseal(vault, row.labels))
    hidden = {} if is_in_clear(row.labels) else labels.items() - _visible(vault, row).items()
    keyed = keyed_digests(vault, dict(hidden))
    plain = digests({name: value for name, value in labels.items() if (name, value) not in hidden})
    index.add_run(db, row.project, plain + keyed, row.id, row.started_at)


def renew(vault: Vault, db: Db, row: RunRow, workflow: Workflow, input: Json, request: Json) -> None:
    """Labels a stored run anew, as its input has been replaced before it began. The caller saves the row."""
    row.labels = None
    index.remove_run(db, row.id)
    attach(vault, row, workflow, input, request)
    if row.labels is not None:
        enter(vault, db, row)


def _visible(vault: Vault, row: RunRow) -> Labels:
    return {} if is_confidential(row.id) else masked(vault, row.labels)


def masked(vault: Vault, packed: bytes | None) -> Labels:
    """Stored labels with every secret masked."""
    if packed is None:
        return {}
    data, held = opened(vault, packed)
    shown: Labels = vault.for_showing(held).mask(decode(data))
    return shown


def wanted(given: Mapping[str, object]) -> Labels:
    """The labels that a caller asks for, as text. A number stands for its digits, as it does in a label."""
    if len(given) > _MOST_ASKED:
        raise Refused(f"At most {_MOST_ASKED} labels can be asked for at once")
    for name, value in given.items():
        if not (type(name) is str and name) or "=" in name or not isinstance(value, str | int | float) or value == "":
            raise Refused(f"The label {name!r} needs a name and a value, as in order=A1")
    return {name: as_text(value) for name, value in given.items()}


def digests(labels: Labels) -> list[str]:
    """What the index holds for labels that anybody may see."""
    return [hashlib.sha256(each).hexdigest()[:32] for each in _spelt(labels)]


def keyed_digests(vault: Vault, labels: Labels) -> list[str]:
    """What the index holds for the labels of a confidential run, and for one that holds a secret."""
    return [index.KEYED + vault.digest(each).hex()[:32] for each in _spelt(labels)]


def _spelt(labels: Labels) -> list[bytes]:
    return [f"{name}={value}".encode(errors="surrogatepass") for name, value in labels.items()]
