"""A checkout of the project, and the edits that people make to it."""

import copy
import itertools
import json
import os

EVERY = 120  # seconds between the slots of each schedule
_MODULE = """
from support.operating.site import Site

async def {function}(token: str, takes: int) -> None:
    await Site.current.serve(token, takes)
"""
_saves = itertools.count(1_700_000_000)


def random_workflow(random, *, scheduled):
    call = {"action": "shop:FUNCTION", "with": {"token": "{{ secrets.TOKEN }}", "takes": random.choice([0, 8, 25])}}
    steps = [call | {"id": "first"} | random.choice([{}, {"retry": 2}])]
    steps += random.choice([[], [{"sleep": "40s"}, call | {"id": "second"}], [{"call": "child"}]])
    if not scheduled:
        return {"steps": steps} | random.choice([{}, {"concurrency": 1}])
    schedule = {"every": f"{EVERY}s", "catchup": "3m", "overlap": random.choice(["skip", "skip", "queue", "allow"])}
    return {"triggers": [{"schedule": schedule}], "steps": steps}


class Folder:
    def __init__(self, path, settings, workflows):
        self.path, self.settings, self.workflows = path, settings, copy.deepcopy(workflows)
        self.function = "work"
        self.broken = {}  # the text that stands in a file, by the file's name
        self._saved = {}

    def files(self):
        files = {"mendflow.yaml": json.dumps(self.settings), "shop.py": _MODULE.format(function=self.function)}
        for id, workflow in self.workflows.items():
            files[f"workflows/{id}.yaml"] = json.dumps(workflow).replace("FUNCTION", self.function)
        return {name: self.broken.get(name, text) for name, text in files.items()}

    def save(self):
        (self.path / "workflows").mkdir(parents=True, exist_ok=True)
        files = self.files()
        for name in self._saved.keys() - files.keys():
            (self.path / name).unlink()
        for name, text in files.items() - self._saved.items():
            (self.path / name).write_text(text)
            os.utime(self.path / name, (next(_saves),) * 2)  # real time hardly passes between two edits
        self._saved = files

    def spoil(self, random):
        """Gives the name of the file that now has a mistake."""
        name = random.choice(sorted(self.files()))
        mistakes = {
            "mendflow.yaml": [json.dumps(self.settings | {"no_such_setting": 1})],
            "shop.py": ["import no_such_module", "def work(:"],
        }
        self.broken[name] = random.choice(mistakes.get(name, ["steps: [", "steps: [{action: shop:no_such_function}]"]))
        return name
