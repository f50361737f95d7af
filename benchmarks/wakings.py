"""The processor time of one waking of a run that waits again and again, at two sizes, as a Markdown table.

Each waking is a message and all that follows, until the run has left memory again. The figures are in ms.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

from engine import expect

import mendflow

WAKINGS = 21
EACH_WAITS = {"for_each": "{{ input.rows }}", "steps": [{"wait_for": "go"}]}
FILES = {
    "wide": {"steps": [EACH_WAITS | {"concurrency": 100_000}]},
    "narrow": {"steps": [EACH_WAITS]},
    "confidential": {"confidential": True, "steps": [EACH_WAITS]},
    "inner": {"steps": [{"for_each": ["once"], "steps": [EACH_WAITS | {"for_each": "{{ input.rows[1:] }}"}]}]},
}


@mendflow.step
async def step(number: int) -> int:
    return number


@mendflow.workflow
async def body(steps: int) -> None:
    for number in range(steps):
        await step(number)
    while await mendflow.wait_for("go"):
        pass


def rows(count):
    return {"rows": [{"id": number, "text": f"{number:078}"} for number in range(count)]}


ROWS = {
    "wide": ("a loop in which so many items wait at once", 10_000, lambda count: {"rows": list(range(count))}),
    "narrow": ("a loop that waits in each of so many rows of 100 bytes", 10_000, rows),
    "confidential": ("the same, encrypted", 10_000, rows),
    "inner": ("the same, inside another loop", 10_000, rows),
    "body": ("a workflow in Python with so many calls", 1000, int),
}


async def waking_ms(folder, workflow, input):
    async with mendflow.Engine(folder, workflows=[body]) as whole:
        engine = whole.omitting_over(0)
        run = await engine.start(workflow, input)
        await engine.idle()

        async def wake(is_cached):
            if not is_cached:
                engine.core.cache.clear()
            began = time.process_time()
            await engine.signal(run.id, "go", True)
            await engine.idle()
            return 1000 * (time.process_time() - began)

        figures = [statistics.median([await wake(is_cached) for _ in range(WAKINGS)]) for is_cached in (True, False)]
        waits = [each for each in (await engine.show(run.id)).steps if each.id.startswith("wait_for")]
        expect("messages taken", sum(each.status == "completed" for each in waits), 2 * WAKINGS)
        return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ROWS)}")
    print("| a waking of | size | cached | ten times the size | not cached | ten times the size |\n" + "|---" * 6 + "|")
    for name in parser.parse_args().rows or ROWS:
        title, size, input = ROWS[name]
        figures = []
        for count in (size, 10 * size):
            with tempfile.TemporaryDirectory() as scratch:
                (workflows := Path(scratch, "workflows")).mkdir()
                for id, source in FILES.items():
                    (workflows / f"{id}.json").write_text(json.dumps(source))
                figures.append(asyncio.run(waking_ms(scratch, name, input(count))))
        cells = (f"{ms:.1f}" for pair in zip(*figures, strict=True) for ms in pair)
        print("|", " | ".join([title, f"{size:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
