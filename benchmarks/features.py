"""Each feature through each interface at a small size, a usual one and ten times that, as a Markdown table.

A cell such as `210 ms + 61 / 65 / 77` gives the time of the least amount of work, which holds all that is paid only
once, and then the microseconds that each further unit adds at the three sizes. That must not grow with the size.
`·` is too little to tell from the first figure's noise. Where the work is the same at each size, a cell gives its
whole time. Each figure comes from a process and a store of its own; memory and the rest are of the largest size.
"""

import argparse
import asyncio
import contextlib
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from engine import PROJECT, expect
from interfaces import INTERFACES, Bench
from workloads import FEATURES

HEADS = ["feature", "unit", "sizes", "Python", "command", "`--json`", "HTTP", "peak MB", "stall ms", "also"]
NOISE = 0.2  # of the one-off cost
IN_COLUMNS = ("seconds", "cpu_seconds", "peak_mb", "stall_ms")


@contextlib.contextmanager
def copy_of(project):
    with tempfile.TemporaryDirectory() as scratch:
        yield shutil.copytree(project, Path(scratch) / "bench")


def again(name, n, *options):
    return subprocess.run([sys.executable, __file__, name, f"-n{n}", *options], stdout=subprocess.PIPE, check=False)


@contextlib.contextmanager
def prepared(name, n):
    with copy_of(PROJECT) as folder:
        if FEATURES[name].given:
            status = again(name, n, f"--prepare={folder}").returncode
            expect("preparation failed", status not in (0, -signal.SIGKILL), False)
        yield folder


async def measure(name, n, interface, folder):
    bench = Bench(folder, interface)
    async with bench.stack:
        await FEATURES[name].work(bench, n)
    return {key: round(value, 4) for key, value in bench.figures.items()}


def at_size(name, n, interfaces):
    """The figures of each interface, from copies of one prepared store."""
    figures = {}
    with prepared(name, n) as folder:
        for interface in interfaces:
            with copy_of(folder) as copy:
                done = again(name, n, f"--through={interface}", f"--prepared={copy}")
            expect(f"{name} -n {n} --through {interface}: exit status", done.returncode, 0)
            figures[interface] = json.loads(done.stdout)
    return figures


def costs(feature, seconds):
    """`seconds` is by size, the least first."""
    if feature.units is None:
        return " / ".join(f"{1000 * each:,.{int(each < 0.01)}f}" for each in seconds.values()) + " ms"
    (least, once), *others = seconds.items()
    added = [
        f"{1e6 * (each - once) / (feature.units(n) - feature.units(least)):,.0f}" if each > once * (1 + NOISE) else "·"
        for n, each in others
    ]
    return f"{1000 * once:,.0f} ms + {' / '.join(added)}"


def row(name, only):
    feature = FEATURES[name]
    interfaces = [each for each in INTERFACES if each in feature.through and only in (None, each)]
    least = [min(1, feature.sizes[0] - 1)] if feature.units else []
    results = {n: at_size(name, n, interfaces) for n in (*least, *feature.sizes)}
    largest = results[feature.sizes[-1]]
    also = {key: value for each in reversed(largest.values()) for key, value in each.items() if key not in IN_COLUMNS}
    return [
        name.replace("_", " "),
        feature.unit,
        " / ".join(f"{n:,}" for n in feature.sizes),
        *(
            costs(feature, {n: figures[each]["seconds"] for n, figures in results.items()}) if each in largest else ""
            for each in INTERFACES
        ),
        ", ".join(f"{each['peak_mb']:,}" for each in largest.values()),
        f"{largest['http']['stall_ms']:,}" if "http" in largest else "",
        ", ".join(f"{key.replace('_', ' ')}: {value:,}" for key, value in also.items()),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", help=f"default: all of {', '.join(FEATURES)}")
    parser.add_argument("-n", type=int, help="one size of one feature, as JSON")
    parser.add_argument("--through", choices=INTERFACES, help="only this interface; `command` prints to a terminal")
    parser.add_argument("--prepare", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--prepared", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.features) - set(FEATURES):
        parser.error(f"there is no feature {unknown.pop()}")
    if options.n is None:
        print("|", " | ".join(HEADS), "|\n" + "|---" * len(HEADS) + "|")
        for name in options.features or FEATURES:
            print("|", " | ".join(row(name, options.through)), "|", flush=True)
        return
    (name,), n = options.features, options.n
    if options.prepare:
        asyncio.run(FEATURES[name].given(Bench(options.prepare), n))
        return
    with contextlib.nullcontext(options.prepared) if options.prepared else prepared(name, n) as folder:
        print(json.dumps(asyncio.run(measure(name, n, options.through or FEATURES[name].through[0], folder))))


if __name__ == "__main__":
    main()
