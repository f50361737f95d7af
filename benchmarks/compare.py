"""The headline table: each workload three times, back to back with its peer, as medians.

Exits with 1 if a figure falls short of what it must reach.

--peers names a folder with the drivers `dbos_peer.py` and `restate_peer.py`, each of which takes a workload and prints
one JSON line, and `fleet.py`, which takes the peer's name. Their libraries and Restate's server are installed under
`.peers/`. Without it, no peer is measured.
"""

import argparse
import json
import operator
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
INSTALLS = HERE.parent / ".peers"
LIBRARIES = {
    "dbos": ["dbos==3.9.0", "psutil"],
    "restate": ["restate-sdk[serve]==1.5.5", "aiohttp", "uvloop", "psutil"],
}
RESTATE_SERVER = "@restatedev/restate-server@1.8.1"


class Row(NamedTuple):
    title: str
    figure: str
    ours: str
    peer: str = ""
    must_reach: float | None = None  # the gain; without a peer, the figure itself: a floor for a rate, else a ceiling
    sync_delay_ms: int | None = None
    baseline: str = ""  # a measurement of our own that takes the peer's place
    baseline_is: str = "1 process"


DBOS_CHAIN = "dbos chain -n 1200 --db postgres"
PLAIN_TEMPORAL = {"baseline": "cluster.py plain", "baseline_is": "plain Temporal"}
FAR = "fleet.py --delay 0.02"
ROWS = [
    Row("`chain` over HTTP", "runs_per_s", "served.py chain -n 10000", "restate chain -n 3000", 3),
    Row("`storm` over HTTP", "runs_per_s", "served.py storm -n 8000", "restate storm -n 3000", 2.5),
    Row("`chain`, two workers", "runs_per_s", "served.py chain -n 10000 --workers 2", "restate chain -n 3000"),
    Row("`storm`, two workers", "runs_per_s", "served.py storm -n 8000 --workers 2", "restate storm -n 3000"),
    Row("`chain` through `Engine`", "runs_per_s", "engine.py chain -n 10000", DBOS_CHAIN, 10),
    Row("the same with plain `def` actions", "runs_per_s", "engine.py plain_chain -n 10000", DBOS_CHAIN, 5),
    Row("`storm` through `Engine`", "runs_per_s", "engine.py storm -n 4000", "dbos storm -n 600 --db postgres"),
    Row("`latency`", "p50_ms", "engine.py latency -n 500", "dbos latency -n 500 --db postgres", 3),
    Row("`long`", "steps_per_s", "engine.py long -n 3000", "dbos long -n 3000 --db postgres", 3),
    Row("`chain` as functions", "runs_per_s", "functions.py chain -n 10000", DBOS_CHAIN, 8),
    Row("the same with plain `def` functions", "runs_per_s", "functions.py plain_chain -n 10000", DBOS_CHAIN),
    Row("`latency` as functions", "p50_ms", "functions.py latency -n 500", "dbos latency -n 500 --db postgres", 3),
    Row("`long` as functions", "steps_per_s", "functions.py long -n 3000", "dbos long -n 3000 --db postgres", 2.5),
    Row("replaying 10,000 steps as functions", "seconds", "functions.py replay -n 10000", must_reach=0.5),
    Row("100,000 waiting runs as functions", "grown_mb", "functions.py waiting -n 100000"),
    Row("cold `mendflow run`", "seconds", "startup.py", "dbos startup --db sqlite", 1),
    Row("`chain` with 5 ms added to every sync", "runs_per_s", "engine.py chain -n 6000", "", 1000, 5),
    Row("the same", "syncs_per_run", "engine.py chain -n 6000", sync_delay_ms=5),
    Row("a lone five-step run", "syncs_per_run", "engine.py latency -n 500", sync_delay_ms=0),
    Row("`chain` on PostgreSQL", "runs_per_s", "cluster.py postgres", DBOS_CHAIN),
    Row("`storm` on PostgreSQL", "runs_per_s", "cluster.py storm", "dbos storm -n 600 --db postgres"),
    Row("`chain` on PostgreSQL and Temporal", "runs_per_s", "cluster.py temporal", "", 5, **PLAIN_TEMPORAL),
    Row("the same with every run queued through Temporal", "runs_per_s", "cluster.py queued", **PLAIN_TEMPORAL),
    Row("`fleet`, 8 processes", "runs_per_s", "fleet.py", "dbos fleet --processes 8", 2),
    Row("`fleet`, 1 process", "p50_ms", "fleet.py --processes 1", "dbos fleet --processes 1", 2),
    Row("`fleet --delay 0.02`, 8 processes", "runs_per_s", FAR, "", 7, baseline=f"{FAR} --processes 1"),
    Row(
        "`fleet --delay 0.02 --fail`, 8 processes",
        "runs_per_s",
        f"{FAR} --fail",
        "",
        5,
        baseline=f"{FAR} --fail --processes 1",
    ),
]


def install_peers(names):
    """Gives the environment that the drivers find their servers by."""
    for name, libraries in LIBRARIES.items():
        if name in names and not (INSTALLS / name / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", INSTALLS / name], check=True)
            subprocess.run([INSTALLS / name / "bin/pip", "install", "--quiet", *libraries], check=True)
            (INSTALLS / name / "ready").touch()
    if "restate" in names and not (INSTALLS / "node_modules").exists():
        subprocess.run(
            ["npm", "install", "--silent", "--ignore-scripts", "--prefix", INSTALLS, RESTATE_SERVER], check=True
        )
    servers = {
        "RESTATE_SERVER_BIN": INSTALLS.glob("node_modules/@restatedev/restate-server-*/bin/restate-server"),
        "POSTGRES_BIN": Path("/usr/lib/postgresql").glob("*/bin/postgres"),
    }
    return {name: str(path) for name, paths in servers.items() for path in paths if name not in os.environ}


def measure(words, figure, environment):
    os.sync()  # so that no measurement pays for what the last one wrote
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return json.loads(subprocess.check_output(words, env=inherited | environment).splitlines()[-1])[figure]


def compare(row, peers, servers, shim, repeats):
    script, *arguments = row.ours.split()
    slow = {} if row.sync_delay_ms is None else {"LD_PRELOAD": shim, "SYNC_DELAY_US": str(row.sync_delay_ms * 1000)}
    name, *peer_arguments = row.peer.split() if peers and row.peer else [None]
    ours, theirs = [], []
    for _ in range(repeats):
        ours.append(measure([sys.executable, HERE / script, *arguments], row.figure, slow))
        if name:
            is_fleet = peer_arguments[0] == "fleet"
            words = (
                [peers / "fleet.py", name, *peer_arguments[1:]]
                if is_fleet
                else [peers / f"{name}_peer.py", *peer_arguments]
            )
            theirs.append(measure([INSTALLS / name / "bin/python", *words], row.figure, servers))
        elif row.baseline:
            theirs.append(measure([sys.executable, HERE / script, *row.baseline.split()[1:]], row.figure, {}))
    cells = [row.title, row.figure.replace("_per_", "/").replace("_", " "), f"{statistics.median(ours):,g}"]
    if not theirs:
        must = None if row.peer else row.must_reach
        is_within = operator.ge if row.figure.endswith("_per_s") else operator.le
        return [*cells, "", "", "", f"{must:,}" if must else ""], not must or is_within(statistics.median(ours), must)
    ratio = statistics.median(ours) / statistics.median(theirs)
    gain = ratio if row.figure.endswith("_per_s") else 1 / ratio
    peer = "Restate" if name == "restate" else f"DBOS, {'SQLite' if 'sqlite' in row.peer else 'PostgreSQL'}"
    peer = row.baseline_is if row.baseline else peer
    cells += [peer, f"{statistics.median(theirs):,g}", f"{gain:.2f}x", f"{row.must_reach}x" if row.must_reach else ""]
    return cells, gain >= (row.must_reach or 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, metavar="DIR")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the rows whose title holds TEXT")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows = [row for row in ROWS if options.k in row.title]
    servers = install_peers({row.peer.partition(" ")[0] for row in rows}) if options.peers else {}
    with tempfile.TemporaryDirectory() as scratch:
        shim = f"{scratch}/slow_sync.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, HERE / "slow_sync.c"], check=True)
        print("| workload | figure | Mendflow | peer | its figure | gain | must reach |\n" + "|---" * 7 + "|")
        missed = []
        for row in rows:
            cells, reached = compare(row, options.peers, servers, shim, options.repeats)
            print("|", " | ".join(cells), "|", flush=True)
            missed += [] if reached else [row.title]
    if missed:
        sys.exit(f"Too slow: {', '.join(missed)}")


if __name__ == "__main__":
    main()
