"""Joins an edit with what someone else saved meanwhile."""

import difflib
from itertools import pairwise


def merged(base: str, mine: str, theirs: str) -> str | None:
    """Joins two edits of `base`. Gives None if they changed the same or neighbouring lines differently."""
    lines = base.splitlines(keepends=True)
    hunks = sorted({*_hunks(lines, mine), *_hunks(lines, theirs)})
    if any(later[0] <= earlier[1] for earlier, later in pairwise(hunks)):
        return None
    for start, end, new in reversed(hunks):
        lines[start:end] = [new]
    return "".join(lines)


def difference(base: str, theirs: str) -> list[str]:
    """The lines of a unified diff, without its two file names."""
    return list(difflib.unified_diff(base.splitlines(), theirs.splitlines(), n=1, lineterm=""))[2:]


def _hunks(base: list[str], text: str) -> list[tuple[int, int, str]]:
    lines = text.splitlines(keepends=True)
    steps = difflib.SequenceMatcher(None, base, lines).get_opcodes()
    return [(start, end, "".join(lines[first:last])) for kind, start, end, first, last in steps if kind != "equal"]
