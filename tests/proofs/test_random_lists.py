"""A loop's list changes between redrives, and no item gets the key, the patch, the doubt or the undo of another."""

import contextlib
import os
import random
import re
import shutil

import pytest
from support import bodies
from support.lab import UNKNOWN, Lab, do
from support.proving import FULL

from mendflow import Refused

SEEDS = int(os.environ.get("MENDFLOW_LISTS", 2000 if FULL else 60))
BATCH = 10
STEPS = ("reserve", "charge")
BODY = """
async def revert(effect, of): await x.revert(effect=effect, of=of)
async def line(item):
    await step(x.reserve, undo=revert)(of=item)
    await step(x.charge, undo=revert, idempotent={idempotent})(of=item)
async def lines(item): await each([item + "1", item + "2"], line)
"""


class Billing(Lab):
    """The service honours keys. The run's last step always fails, so one incident answers for all of its work."""

    def __init__(self, folder, seed):
        super().__init__(folder)
        self.dice = dice = random.Random(seed)
        self.in_python, self.is_fetched, idempotent, parks = (dice.random() < odds for odds in (0.5, 0.7, 0.6, 0.5))
        is_nested, at_once = dice.random() < 0.3, dice.choice([1, 1, 2])
        self.requests = {}  # by key
        self.effects = {}  # by key: the step and its item, while they are in effect
        self.lost = {}  # by label: the key of its latest call that had no reply
        self.failed_for = {}  # by label: the item of its latest call
        self.repeats = ""  # what the preview of the redrive under way says that it repeats
        self.wrongs = []
        if self.in_python:
            items = "listed" if self.is_fetched else "input['items']"
            loop = f"await each({items}, {'lines' if is_nested else 'line'}, {at_once}, {'break' if parks else None!r})"
            body = f"listed = await s.fetch()\n{loop}\nawait s.post()"
            bodies.write(self, body, BODY.format(idempotent=idempotent))
        else:
            loop = {"id": "each", "for_each": "{{ fetch }}" if self.is_fetched else "{{ input.items }}"}
            steps = [_step("reserve"), _step("charge") | {"idempotent": idempotent}]
            inner = {"for_each": "{{ [item ~ '1', item ~ '2'] }}", "steps": steps}
            loop |= {"concurrency": at_once, "steps": [inner] if is_nested else steps}
            self.put(main=["x:fetch", loop | ({"on_error": "break"} if parks else {}), "x:post"])

    def some_list(self):
        return self.dice.sample("ABCD", self.dice.randint(1, 3))

    def behaviour(self, name, call):
        if name == "revert":
            if self.effects.pop(call.args["effect"], (None, None))[1] != call.args["of"]:
                self.wrongs.append(f"{call} undid what was not in effect for that item")
            return do()
        if name not in STEPS:
            return do("Boom") if name == "post" or self.dice.random() < 0.15 else do(returns=self.some_list())
        item = self.failed_for[call.label] = call.args["of"]
        if call.args.get("meant_for", item) != item or self.requests.setdefault(call.key, call.args) != call.args:
            self.wrongs.append(f"{call} has the patch or the key of another request")
        mood = self.dice.choice(["ok"] * 8 + ["refused"] * 2 + ["lost", "never came"])
        if mood in ("ok", "lost") and call.key not in self.effects:
            if (name, item) in self.effects.values() and name not in self.repeats:
                self.wrongs.append(f"{call} was repeated, and the preview did not say so")
            self.effects[call.key] = name, item
        if mood in ("lost", "never came"):
            self.lost[call.label] = call.key
        return {"ok": do(returns=call.key), "refused": do("Boom")}.get(mood, UNKNOWN)

    def settle(self, incident):
        for path in incident.in_doubt:
            key = self.lost[re.sub(r"#\d+", "", path)]
            answer = {"assume": "applied", "output": key} if key in self.effects else {"assume": "not-applied"}
            self.ask("settle", incident.id, path, **answer)

    def play(self):
        dice, items = self.dice, self.some_list()
        self.run(input={"items": items})
        for _ in range(dice.randint(2, 6)):
            (incident,), options = self.incidents(), {}
            if is_settled := not incident.in_doubt or dice.random() < 0.6:
                self.settle(incident)
            if dice.random() < 0.6:
                options["start_from"] = dice.choice(["fetch", "fetch", "each", "reserve[0]"])
            if not self.is_fetched and dice.random() < 0.5:
                options["input"] = {"items": dice.sample(items, len(items))}
            if is_settled and incident.path in self.failed_for and dice.random() < 0.4:
                options["patch"] = {"meant_for": self.failed_for[incident.path]}
            with contextlib.suppress(Refused):
                preview = self.ask("preview", incident.id, **options)
                self.repeats = str([*preview.repeated, *(note for note in preview.notes if "repeats" in note)])
                self.redrive(incident, **options)
        (incident,) = self.incidents()
        self.settle(incident)
        assert self.rollback(incident).state == "dismissed"


def _step(name):
    undo = {"id": f"un{name}", "action": "x:revert", "with": {"effect": f"{{{{ {name} }}}}", "of": "{{ item }}"}}
    return {"action": f"x:{name}", "with": {"of": "{{ item }}"}, "undo": [undo]}


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_each_item_keeps_what_is_its_own(tmp_path, first):
    for seed in range(first, first + BATCH):
        billing = Billing(tmp_path / str(seed), seed)
        billing.play()
        assert (seed, billing.wrongs, billing.effects) == (seed, [], {})
        shutil.rmtree(billing.folder)
