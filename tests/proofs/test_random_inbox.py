"""Somebody works through the incidents of an order in any sequence, and its ledger must come out whole or empty."""

import asyncio
import contextlib
import logging
import os
import random
import re
import shutil

import pytest
from support.lab import Crashed
from support.orders import AROUND, EFFECTS, LINES, LINES_IN_PYTHON, Orders
from support.proving import FULL

from mendflow import Refused

SEEDS = int(os.environ.get("MENDFLOW_INBOXES", 2000 if FULL else 40))
BATCH = 10
VERBS = ["redrive"] * 5 + ["rollback"] * 3 + ["from", "from", "redrive_all", "rollback_all", "cancel", "terminate"]
STARTS = ("open", "open", "lines", "lines", "ship", "reserve[0]", "charge[1]", "one[0]", "all", "middle", "open[0]")
LAST_ROUNDS = 8
OF_A_LINE = re.compile(r"(?:reserve|charge)([ABC])")


class Shift(Orders):
    def __init__(self, folder, seed, *, refetches=True):
        self.dice = dice = random.Random(seed)
        self.shape = dice.choice([*LINES, *LINES_IN_PYTHON]), dice.choice(AROUND)
        self.moods, self.gave_up = {}, False
        self.refetches = refetches and seed % 3 != 0
        self.lists = []  # what each fetch gave
        self.line_of = {}  # by incident: the one line that it is about, if any
        self.asked = set()  # the lines of the requests under way; None stands for more than a line
        super().__init__(folder, *self.shape, self.mood_of, self.next_list if self.refetches else None)

    def mood_of(self, name, args):
        if name == "revert" and None not in self.asked:
            line = OF_A_LINE.match(args["of"])
            if line is None or line[1] not in self.asked:
                self.wrongs.append(f"{args['of']} was undone for the incident of another line")
        return self.moods.get(args.get("what", name), "ok")

    def next_list(self):
        """A repeated fetch may reorder, shorten or extend the list."""
        self.lists.append(self.dice.sample("ABC", self.dice.choice([1, 2, 2, 3])) if self.lists else ["A", "B"])
        return self.lists[-1]

    def play(self):
        dice = self.dice
        self.moods = {name: "refused" for name in EFFECTS[1:5] if dice.random() < (0.7 if "charge" in name else 0.2)}
        self.moods[dice.choice(["ship", "mail"])] = "refused"
        self.asked = {None}
        self.run()
        for _ in range(dice.randint(2, 7)):
            self.moods = {name: dice.choice(["ok"] * 12 + ["refused", "refused", "lost"]) for name in EFFECTS[1:]}
            if self.refetches:  # so that lines are parked again, at other indexes
                self.moods |= {f"charge{line}": "refused" for line in "ABC" if dice.random() < 0.4}
            self.moods["revert"] = dice.choice(["ok"] * 8 + ["refused", "lost"])
            if dice.random() < 0.15:
                self.faults[dice.choice(["before", "after"]), self.writes + dice.randint(1, 10)] = "crash"
            self.turn(self.respond)
        self.moods, verb = {}, dice.choice(["redrive", "rollback", "rollback"])
        for _ in range(LAST_ROUNDS):
            if self.turn(lambda engine: self.close_all(engine, verb)) == []:
                return self.check_the_end()
        raise AssertionError(f"These cannot be closed: {[each.error.message for each in self.incidents()]}")

    def turn(self, command):
        """Gives the incidents that are open afterwards."""

        async def settled(engine):
            await command(engine)
            return await self.rest(engine)

        try:
            incidents = self.within(settled)
        except Crashed:
            incidents = self.within(self.rest)
        self.faults.clear()
        print("   ", self.standing, [(each.id[-4:], each.kind, each.path, *each.in_doubt) for each in incidents])
        assert self.wrongs == []
        assert not [each for each in incidents if each.kind == "stuck" or each.busy_with]
        return incidents

    async def rest(self, engine):
        await engine.drain(60)
        return await engine.incidents()

    async def respond(self, engine):
        """One request, or two that overlap."""
        self.asked.clear()
        if incidents := await engine.incidents():
            chosen = self.dice.choices(incidents, k=self.dice.choice([1, 1, 2]))
            verbs = VERBS + ["from"] * 6 * (len(self.lists) == 1)
            await asyncio.gather(*(self.request(engine, each, self.dice.choice(verbs)) for each in chosen))

    async def close_all(self, engine, verb):
        for incident in self.dice.sample(found := await engine.incidents(), len(found)):
            self.asked.clear()
            if not await self.request(engine, incident, verb):
                await self.request(engine, incident, "rollback")

    async def request(self, engine, incident, verb):
        """Whether it was carried out."""
        await asyncio.sleep(self.dice.choice([0, 0, 0.05, 0.15]))
        starts = STARTS + ("fetch", "open", "middle", "lines") * 2 * self.refetches
        options = {"start_from": self.dice.choice(starts)} if verb == "from" else {}
        self.asked.add(None if verb.endswith("_all") else self.line(incident))
        print(verb, incident.id[-4:], options, {name: mood for name, mood in self.moods.items() if mood != "ok"})
        self.gave_up |= verb in ("rollback", "rollback_all", "cancel")
        self.repeats_asked += verb == "from"
        try:
            await self.settle(engine, await engine.incident(incident.id))
            if verb.endswith("_all"):
                await getattr(engine, verb)()
            elif verb == "rollback":
                await engine.rollback(incident.id)
            elif verb in ("redrive", "from"):
                await engine.redrive(incident.id, **options)
            else:
                run = await engine.redrive(incident.id, wait=False)
                await asyncio.sleep(self.dice.choice([0, 0.05, 0.15, 0.25]))
                await getattr(engine, verb)(run.id)
                await engine.wait(run.id)
        except Refused as refusal:
            print("  refused:", refusal)
            return False
        return True

    def line(self, incident):
        found = OF_A_LINE.search(repr(incident.error)) if incident.kind == "incomplete" else None
        return self.line_of.setdefault(incident.id, found and found[1])

    async def settle(self, engine, incident):
        for doubt in (each for each in incident.doubts if each.answer is None):
            output = self.landed.get(doubt.idempotency_key)
            truth = {"assume": "not-applied"} if output is None else {"assume": "applied", "output": output}
            with contextlib.suppress(Refused):
                await engine.settle(incident.id, doubt.path, **truth)

    def check_the_end(self):
        assert all(run.ended_at for run in self.ask("runs")), "every run ends"
        names = set(self.names())
        lines = set(self.lists[-1] if self.lists else "AB")
        whole = {"open", "ship", "mail", *(step + line for step in ("reserve", "charge") for line in lines)}
        assert not names or {"open", "ship", "mail"} <= names, "the order is whole, or all undone"
        assert self.gave_up or names >= whole, "nothing is lost"
        # A nested charge can be rolled back alone.
        if self.shape[0] != "nested":
            assert all((f"reserve{line}" in names) == (f"charge{line}" in names) for line in lines), "lines are whole"


def play(folder, caplog, seed, **options):
    shift = Shift(folder, seed, **options)
    print("seed", seed, shift.shape)
    shift.play()
    errors = [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert not [record.message for record in errors if record.name != "mendflow.incidents"]
    shutil.rmtree(folder)


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_an_order_comes_out_whole_or_undone(tmp_path, caplog, first):
    for seed in range(first, first + BATCH):
        play(tmp_path / str(seed), caplog, seed)


@pytest.mark.parametrize("seed", [401, 964])
def test_a_shift_with_a_changing_list_that_once_broke_a_promise(tmp_path, caplog, seed):
    play(tmp_path / "project", caplog, seed)


@pytest.mark.parametrize("seed", [37, 76, 189, 199, 753, 1035, 1229])
def test_a_shift_that_once_broke_a_promise(tmp_path, caplog, seed):
    play(tmp_path / "project", caplog, seed, refetches=False)
