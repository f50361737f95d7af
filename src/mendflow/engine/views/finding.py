"""Finds runs and incidents by label, and runs by text.

The store gives candidates, and each is then checked against its view. So nothing matches that a viewer may not see.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from mendflow.api import views
from mendflow.api.requests import RunFilter
from mendflow.base.values import Json, encode
from mendflow.definition.expressions.runtime import as_text
from mendflow.engine import labels
from mendflow.engine.transaction import TxCore
from mendflow.engine.views import queueing, viewer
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


class _Candidate(NamedTuple):
    started_at: float
    id: str
    may_match: bool
    stands_for: int  # how many runs were read to get this far


async def runs(core: TxCore, largest: int | None, filters: RunFilter) -> list[views.Run]:
    """Lists the runs that have the `labels` and hold the text in `search`, newest first."""
    wanted, text = labels.wanted(filters.get("labels") or {}), _Text(core, filters.get("search") or "")
    workflow, status, is_dev = filters.get("workflow"), filters.get("status"), filters.get("is_dev")
    limit, found = filters.get("limit"), list[views.Run]()

    def candidates(db: Db, span: paging.Span) -> Iterator[_Candidate]:
        if not wanted:
            choices, sift = run_rows.choices(db, core.project, workflow, status, is_dev), partial(text.sift, db)
            return paging.scan(db, "runs", "started_at", choices, span, newest_first=True, columns=_SEARCHED, sift=sift)
        equal = {"workflow": workflow, "status": status, "is_dev": None if is_dev is None else int(is_dev)}
        labelled = index.newest_runs(db, core.project, labels.digests(wanted), span, **equal)
        return (_Candidate(at, id, True, 1) for at, id in labelled)

    def read_on(db: Db, past: str | None) -> tuple[list[views.Run], str | None]:
        """The next matches, and the id to go on from unless the search is over."""
        matches, span, count = [], paging.Span(filters.get("since"), filters.get("until"), past), 0
        for _, id, may_match, stands_for in candidates(db, span):
            if may_match:
                run = viewer.Viewer(core, db, None if text else largest).listed(row := core.run(db, id))
                if wanted.items() <= run.labels.items() and (not text or text.is_in(db, run, row)):
                    matches.append(
                        viewer.Viewer(core, db, largest).listed(row) if text and largest is not None else run
                    )
                    if len(found) + len(matches) == limit:
                        break
            if (count := count + stands_for) >= _RUNS_PER_READ:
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
        self._as_label = self._in_json.replace("=", '":"', 1)  # `order=A1`, as the labels' JSON has it
        short = self._text.lstrip("….")
        self._id_end = (short,) if len(short) >= _SHORT_ID else ()

    def __bool__(self) -> bool:
        return bool(self._text)

    def sift(self, db: Db, rows: list[Any]) -> list[_Candidate]:
        """The runs of a batch that may match, and its last. Most batches need only one search of all their text."""
        _, ids, keys, concurrency_keys, debounce_keys, _, _, inputs, their_labels, errors = zip(*rows, strict=True)
        words = "\n".join(filter(None, (*ids, *keys, *concurrency_keys, *debounce_keys))).casefold()
        stored = list(filter(None, (*inputs, *their_labels, *errors)))
        in_clear = list(filter(is_in_clear, stored))
        if self._text.lstrip("….") in words or self._is_in_json(b"\n".join(in_clear)):
            suspects = rows
        elif len(in_clear) < len(stored):
            suspects = [row for row in rows if _has_more(row) or not all(map(is_in_clear, filter(None, row[-3:])))]
        else:
            suspects = list(filter(_has_more, rows))
        found = [_Candidate(row[0], row[1], True, 0) for row in suspects if self._may_be_in(db, row)]
        last_may_match = bool(found) and found[-1].id == ids[-1]
        return [*found[: len(found) - last_may_match], _Candidate(rows[-1][0], ids[-1], last_may_match, len(rows))]

    def _may_be_in(self, db: Db, row: Any) -> bool:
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
        return self._is_in_json(packed if is_in_clear(packed) else encode(self._core.unpacker(db).unpack(packed)))

    def _is_in_json(self, data: bytes) -> bool:
        folded = data.decode().casefold()
        return self._in_json in folded or (self._as_label != self._in_json and self._as_label in folded)

    def is_in(self, db: Db, run: views.Run, row: RunRow) -> bool:
        """Whether the run's view, or one of its keys, holds the text."""
        if run.id.endswith(self._id_end):
            return True
        parts: list[Json] = [run.input, *(f"{name}={value}" for name, value in run.labels.items())]
        if not self._core.is_confidential(run.id, run.workflow):
            keys = _keys(db, row.id, row.starts, row.key, *queueing.keys(self._core, db, row))
            parts += map(self._core.vault.for_showing().mask_text, keys)
        for error in (run.error, *run.errors):
            while error is not None:
                parts += [error.type, error.message, error.details]
                error = error.cause
        return any(self._text in each.casefold() for each in _texts(parts))


def _has_more(row: Any) -> bool:
    """Whether a run has text outside its row: the keys of starts that joined it, or errors that it handled."""
    return bool(row[5] > 1 or row[6])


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
