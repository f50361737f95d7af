"""Pagination on one index: each combination of filter values is read in order, and the results are merged."""

from collections.abc import Iterable, Mapping

from mendflow.store.database import Db, where


def workflows(db: Db, table: str, project: str) -> list[str]:
    """The workflows that have rows in the table, found with one index look-up each."""
    names: list[str] = []
    query = f"SELECT min(workflow) FROM {table} WHERE project = ? AND workflow > ?"
    while (name := db.row(query, (project, names[-1] if names else ""))[0]) is not None:
        names.append(name)
    return names


def ids(
    db: Db,
    table: str,
    time: str,
    combinations: Iterable[Mapping[str, object]],
    *,
    newest_first: bool,
    past: str | None,
    since: float | None,
    until: float | None,
    limit: int | None,
) -> list[str]:
    """One page of ids, ordered by the column `time` and then by id. `past` is the last id of the previous page."""
    onward, back, order = ("<", ">", "DESC") if newest_first else (">", "<", "ASC")
    bounds, bound_params = where(**{f"{time}__ge": since, f"{time}__lt": until})
    if past is not None:
        last = db.row(f"SELECT {time} FROM {table} WHERE id = ?", (past,))
        further = f"{time} {onward}= ? AND ({time} {onward} ? OR id {onward} ?)" if last else f"id || '' {onward} ?"
        bounds = f"{bounds} AND {further}" if bounds else further
        bound_params += [last[0], last[0], past] if last else [past]
    found: list[tuple[float, str]] = []
    for combination in combinations:
        equal, params = where(**combination)
        full = len(found) == limit  # only what beats the page's last row matters now
        condition = " AND ".join(filter(None, (equal, f"{time} {back}= ?" * full, bounds)))
        query = f"SELECT {time}, id FROM {table} WHERE {condition} ORDER BY {time} {order}, id {order} LIMIT ?"
        cut = [found[-1][0]] if full else []
        if rows := db.rows(query, (*params, *cut, *bound_params, limit or 2**62)):
            found = sorted([*found, *map(tuple, rows)], reverse=newest_first)[:limit]
    return [id for _, id in found]
