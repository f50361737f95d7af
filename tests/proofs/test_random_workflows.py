"""Seeded random workflows keep the promises at a service that misbehaves, through crashes and all that people do."""

import asyncio
import logging
import os
import random
import shutil
from collections import Counter

import pytest
from support.on_call import OnCall
from support.programs import Programs
from support.proving import FULL, WENT_ON, unknown
from support.service import MOODS

PROGRAMS = int(os.environ.get("MENDFLOW_PROGRAMS", 10_000 if FULL else 60))
BATCH = 20
HANDLER = "{triggers: [{error: {watch: all}}], steps: [{set: 1}]}"
ROUNDS = 3


class Game(OnCall):
    """One random program, from its start until nothing of it is open."""

    def __init__(self, folder, seed):
        self.dice = dice = random.Random(seed)
        self.programs = Programs(dice)
        self.workflows = {"main": self.programs.workflow(), **self.programs.children}
        moods = ["well", "unhurried"] * dice.choice([4, 12]) + [*MOODS]
        super().__init__(folder, lambda *_: dice.choice(moods), **self.workflows, one=HANDLER, two=HANDLER)

    def play(self):
        run = self.within(queue)
        self.unsteadily(lambda engine: self.begin(engine, run))
        for _ in range(ROUNDS):
            runs, incidents = self.check()
            if all(each.closed_at for each in incidents):
                return self.check_the_end(runs, incidents)
            if self.dice.random() < 0.4:
                self.programs.add_verify()
                self.put(**self.workflows)
            self.unsteadily(self.respond)
        self.close_all(self.dice.choice(["redrive", "rollback"]) if self.programs.is_saga else "rollback")
        return self.check_the_end(*self.check())

    def unsteadily(self, command):
        for _ in range(self.dice.randint(0, 2)):
            self.faults[self.dice.choice(["before", "after"]), self.writes + self.dice.randint(1, 16)] = "crash"
        self.act(command)
        self.faults.clear()

    # What people do

    async def begin(self, engine, run):
        if self.dice.random() < 0.15:
            with engine.core.dispatcher.following_everything():
                await self.interrupt(engine, run, "cancel")

    async def interrupt(self, engine, run, verb):
        await asyncio.sleep(self.dice.choice([0, 0.05, 0.15, 0.4, 1, 3]))
        await getattr(engine, verb)(run.id)
        self.service.seen[verb] += 1

    async def respond(self, engine):
        dice, incidents = self.dice, await engine.incidents()
        verb = dice.choice(
            ["redrive"] * 4 + ["redrive_all"] * 2 + ["rollback", "rollback_all", "terminate", "terminate", "cancel"]
        )
        incidents = incidents if verb.endswith("_all") else [dice.choice(incidents)]
        doubts = [doubt for each in incidents for doubt in each.doubts if doubt.answer is None]
        truths = [self.truth(doubt) for doubt in doubts]
        options, manner = {}, dice.choice(["settle", "assume", "leave it to verify"])
        if manner == "assume" and len({truth["assume"] for truth in truths}) == 1:
            with_output = len(truths) == 1 and not verb.endswith("_all") and dice.random() < 0.5
            options = truths[0] if with_output else {"assume": truths[0]["assume"]}
            self.assumed |= {doubt.path.rpartition("/")[2]: doubt for doubt in doubts}
            self.service.seen["assumed"] += 1
        elif manner != "leave it to verify":
            for incident in incidents:
                await self.settle(engine, incident)
        if verb.endswith("_all"):
            await getattr(engine, verb)(**options)
        elif verb in ("redrive", "rollback"):
            await getattr(engine, verb)(incidents[0].id, **options)
        else:
            await self.interrupt(engine, await engine.redrive(incidents[0].id, wait=False, **options), verb)

    # What must hold

    def check(self):
        assert not self.service.wrongs
        runs, incidents = self.within(everything)
        assert all(run.ended_at for run in runs), "every run ends"
        assert not [each for each in incidents if each.busy_with]
        stuck = [each for each in incidents if each.kind == "stuck"]
        assert all(each.error.type == "InDoubtError" and each.closed_at for each in stuck), "only while its run waits"
        redriven = {run.redrive_of for run in runs}
        for run in runs:
            told = run.status == "failed" and run.parent is None
            handlers = [each.workflow for each in run.handlers if each.input["incident"]["kind"] != "stuck"]
            assert handlers == ["one", "two"] * told
            if run.id not in redriven and run.parent is None:
                kinds = [each.kind for each in run.incidents if each.kind != "stuck"]
                assert kinds == ["failed"] if told or run.status == "terminated" else set(kinds) <= {"incomplete"}
                assert run.status != "warning" or kinds or redriven != {None}, "parked work has an incident"
        for doubt in (doubt for each in incidents if not each.closed_at for doubt in each.doubts if doubt.answer):
            assert doubt.answer == self.truth(doubt)["assume"], f"{doubt.path} has a false answer"
        return runs, incidents

    def check_the_end(self, runs, incidents):
        """No incident is open, so the effects are all there or all undone. Parked work is undone apart."""
        ends = [run.status for run in runs if run.workflow == "main"]
        given_up = "cancelled" in ends or any(each.state == "dismissed" for each in incidents)
        standing = self.service.standing()
        if given_up and "warning" not in ends:
            # A workflow that goes on from an unknown outcome has chosen not to find out.
            errors = [error for run in runs for error in run.errors]
            if not any(error.directive in WENT_ON and unknown(error) for error in errors):
                assert not [each.path for each in standing if each.has_undo], "all is undone"
                self.service.seen["all undone"] += 1
        elif not given_up and self.programs.is_saga:
            assert Counter(each.path for each in standing) == self.programs.effects(self.workflows["main"]["steps"])
            self.service.seen["all there"] += 1


async def queue(engine):
    run = await engine.start("main", {"where": "top"}, detach=True)
    await engine.signal(run.id, "go")
    return run


async def everything(engine):
    return [await engine.show(run.id) for run in await engine.runs()], await engine.incidents(all=True)


@pytest.mark.parametrize("first", range(0, PROGRAMS, BATCH))
def test_random_workflows_keep_the_promises(tmp_path, caplog, first):
    seen = Counter()
    for seed in range(first, first + BATCH):
        print("seed", seed)
        game = Game(tmp_path / str(seed), seed)
        game.play()
        errors = [record for record in caplog.records if record.levelno >= logging.ERROR]
        assert not [record.message for record in errors if record.name != "mendflow.incidents"]
        seen += game.service.seen + Counter(crashes=game.crashes)
        shutil.rmtree(game.folder)
    print(dict(seen))
    if first == 0:  # among hundreds of batches, one may lack any of these by chance
        assert seen["crashes"] and seen["settled"] and seen["all there"] + seen["all undone"]


@pytest.mark.parametrize("seed", [141, 2377, 3757, 4850, 6670, 6720])
def test_a_program_that_once_broke_a_promise(tmp_path, seed):
    Game(tmp_path, seed).play()
