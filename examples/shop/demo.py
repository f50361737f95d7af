"""Places four orders with a flaky shop, and mends the one that failed. It works on a copy of this project."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mendflow.demo.service import Shop, serving

MENDFLOW = [sys.executable, "-m", "mendflow"]


def tour(shop: Shop) -> None:
    heading("1. The bank is busy at first. The charge is retried, and succeeds.")
    order("A1", card="busy")

    heading("2. The coupon is unknown. A handler's route notes that, and the order goes on at full price.")
    order("A2", coupon="FREE")

    heading("3. The carrier is down. The order is rolled back, and the error workflow receives the failure.")
    shop.carrier_is_down = True
    order("A3", exits=1)
    print(f"\nThe shop holds for A3: {held(shop, 'A3')}")

    heading("4. Nothing is lost: the failure is an incident.")
    mendflow("incidents")
    (incident,) = json.loads(subprocess.check_output([*MENDFLOW, "incidents", "--json"]))

    heading("5. The carrier is back. Preview the redrive, then do it.")
    shop.carrier_is_down = False
    mendflow("redrive", incident["id"], "--dry-run")
    mendflow("redrive", incident["id"])
    mendflow("incidents")
    print(f"\nThe shop holds for A3: {held(shop, 'A3')}")

    heading("6. A charge's answer is lost. Its `verify` finds that it happened, so it is not made twice.")
    order("A4", card="slow")
    print(f"\nThe shop holds for A4: {held(shop, 'A4')}")


def order(id: str, *, exits: int = 0, **details: str) -> None:
    mendflow("run", "orders", "--input", json.dumps({"id": id, "total": 40, **details}), exits=exits)


def mendflow(*words: str, exits: int = 0) -> None:
    print(f"\n$ mendflow {shlex.join(words)}", flush=True)
    if (status := subprocess.call([*MENDFLOW, *words])) != exits:
        sys.exit(f"That should have exited with {exits}, not {status}.")


def heading(text: str) -> None:
    print(f"\n\n{text}\n{'─' * min(len(text), shutil.get_terminal_size().columns)}")


def held(shop: Shop, order: str) -> str:
    return ", ".join(id for id, owner in shop.standing.items() if owner == order) or "nothing"


def main() -> None:
    for name in [name for name in os.environ if name.startswith("MENDFLOW_")]:
        del os.environ[name]  # or the demo would write to your real store
    with serving() as shop, tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).parent, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        os.chdir(folder)
        settings = Path("mendflow.yaml")
        settings.write_text(settings.read_text().replace("http://127.0.0.1:8421", shop.url))
        tour(shop)


if __name__ == "__main__":
    main()
