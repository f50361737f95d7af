"""Finds runs and incidents by label, and runs by text.

The store gives candidates, and each is then checked against its view. So nothing matches that a viewer may not see.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from mendflow.api import views
from mendflow.api.requests import RunFilter
from mendflow.base.values import Json, encode
from mendflow.definition.expressions.runtime import as_text
from mendflow.engine import labels
from mendflow.engine.transaction import TxCore
from mendflow.engine.views import viewer
from mendflow.journal import codec
from mendflow.journal.records import Decision
from mendflow.store.database import Db
from mendflow.store.packing import is_confidential, is_in_clear
from mendflow.store.queries import bursts, journal, paging
from mendflow.store.queries import incidents as incident_rows
from mendflow.store.queries import labels as index
from mendflow.store.queries import runs as run_rows
from mendflow.store.queries.runs import SLOT_KEY, RunRow

_SHORT_ID = 8  # the console's lists show this much of an id's end
_RUNS_PER_READ = 50_000  # a long search gives up its snapshot this often, and can be cancelled then
_SEARCHED = ("key", "concurrency_key", "debounce_key", "starts", "errors", "input", "labels", "error")
_DECISIONS = codec.tags_of(Decision)


async def runs(core: TxCore, largest: int | None, filters: RunFilter) -> list[views.Run]:
    """Lists the runs that have the `labels` and hold the text in `search`, newest first."""
    wanted, text = labels.wanted(filters.get("labels") or {}), _Text(core, filters.get("search") or "")
    workflow, status, is_dev = filters.get("workflow"), filters.get("status"), filters.get("is_dev")
    limit, found = filters.get("limit"), list[views.Run]()

    def candidates(db: Db, span: paging.Span) -> Iterator[tuple[str, bool]]:
        if not wanted:
            choices = run_rows.choices(db, core.project, workflow, status, is_dev)
            rows = paging.scan(db, "runs", "started_at", choices, span, newest_first=True, columns=_SEARCHED)
            return ((row[1], text.may_be_in(db, row)) for row in rows)
        equal = {"workflow": workflow, "status": status, "is_dev": None if is_dev is None else int(is_dev)}
        return ((id, True) for _, id in index.newest_runs(db, core.project, labels.digests(wanted), span, **equal))

    def read_on(db: Db, past: str | None) -> tuple[list[views.Run], str | None]:
        """The next matches, and the id to go on from unless the search is over."""
        matches, span = [], paging.Span(filters.get("since"), filters.get("until"), past)
        for count, (id, may_match) in enumerate(candidates(db, span), 1):
            if may_match:
                run = viewer.Viewer(core, db, None if text else largest).listed(row := core.run(db, id))
                if wanted.items() <= run.labels.items() and (not text or text.is_in(db, run, row)):
                    matches.append(
                        viewer.Viewer(core, db, largest).listed(row) if text and largest is not None else run
                    )
                    if len(found) + len(matches) == limit:
                        break
            if count == _RUNS_PER_READ:
                return matches, id
        return matches, None

    past = filters.get("before")
    while True:
        matches, past = await core.store.read(partial(read_on, past=past), heavy=True)
        found += matches
        if past is None:
            return found


def incidents(
    core: TxCore, db: Db, wanted: labels.Labels, span: paging.Span, limit: int | None, **filters: Any
) -> list[views.Incident]:
    """Lists the incidents that have the labels, oldest first."""
    ids = index.oldest_incidents(db, core.project, labels.digests(wanted), span, **filters)
    shown = (viewer.incident(core, row) for _, id in ids if (row := incident_rows.get(db, id)))
    return list(islice((each for each in shown if wanted.items() <= each.labels.items()), limit or None))


class _Text:
    """The text of a search, in any letter case."""

    def __init__(self, core: TxCore, text: str) -> None:
        self._core = core
        self._text = text.encode(errors="replace").decode().strip().casefold()
        self._in_json = encode(self._text)[1:-1].decode()
        short = self._text.lstrip("….")
        self._id_end = (short,) if len(short) >= _SHORT_ID else ()

    def __bool__(self) -> bool:
        return bool(self._text)

    def may_be_in(self, db: Db, row: Any) -> bool:
        """A quick test of a run's stored form, which passes every match and few others."""
        _, id, key, concurrency_key, debounce_key, starts, errors, input, its_labels, error = row
        if id.endswith(self._id_end):
            return True
        if (key or concurrency_key or debounce_key) and any(
            self._text in each.casefold() for each in _keys(db, id, starts, key, concurrency_key, debounce_key)
        ):
            return True
        for packed in (error,) if is_confidential(id) else (input, its_labels, error):
            if packed and self._is_stored_in(db, packed):
                return True
        handled = list(journal.of_kinds(db, id, _DECISIONS)) if errors else ()
        return any(not is_in_clear(data) or self._is_stored_in(db, data) for *_, data in handled)

    def _is_stored_in(self, db: Db, packed: bytes) -> bool:
        data = packed if is_in_clear(packed) else encode(self._core.unpacker(db).unpack(packed))
        return self._in_json in data.decode().casefold()

    def is_in(self, db: Db, run: views.Run, row: RunRow) -> bool:
        """Whether the run's view, or one of its keys, holds the text."""
        if run.id.endswith(self._id_end):
            return True
        parts: list[Json] = [run.input, run.labels]
        if not self._core.is_confidential(run.id, run.workflow):
            keys = _keys(db, row.id, row.starts, row.key, row.concurrency_key, row.debounce_key)
            parts += map(self._core.vault.for_showing().mask_text, keys)
        for error in (run.error, *run.errors):
            while error is not None:
                parts += [error.type, error.message, error.details]
                error = error.cause
        return any(self._text in each.casefold() for each in _texts(parts))


def _keys(db: Db, run: str, starts: int, *own: str | None) -> list[str]:
    joined = bursts.keys_of(db, run) if starts > 1 else []
    return [key for key in (*own, *joined) if key and not key.startswith(SLOT_KEY)]


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif value is not None:
        yield as_text(value)
