"""Random workflows. In `where`, an action says which occurrence of it this is; an undo names its effect.

A saga goes on from no error and skips no step, so it has the same effects however it gets to its end.
"""

import itertools
from collections import Counter

from support import service

KINDS = ["action"] * 6 + ["set", "fail", "exit", "sleep", "call"]
HOLDERS = ["if", "group", "try", "router", "for_each", "parallel", "repeat", "wait_for"]
NOT_IN_A_SAGA = ("fail", "exit", "try", "wait_for")


class Programs:
    def __init__(self, random):
        self.random = random
        self.numbers = itertools.count()
        self.children = {}
        self.is_saga = self.chance(0.5)
        self.unverified = []  # the actions that get their `verify` only after a failure

    def chance(self, share):
        return self.random.random() < share

    def workflow(self, depth=2):
        body = {"steps": self.steps(depth, least=2), "on_failure": self.random.choice(["stop", "rollback"])}
        return body | self.trimmings(depth)

    def steps(self, depth, *, least=1, **place):
        return [self.step(depth, **place) for _ in range(self.random.randint(least, least + 1))]

    def trimmings(self, depth, aside=False):
        found = {}
        if self.chance(0.3):
            going_on = ["resume", "ignore"] if aside else [] if self.is_saga else ["resume", "ignore", "commit"]
            then = self.random.choice(going_on + ([] if aside else ["break"] * 3 + ["rollback", "stop"]))
            found["on_error"] = {"then": then}
            if depth >= 0 and self.chance(0.5):
                found["on_error"]["steps"] = self.steps(-1, aside=True)
            if then == "break" and self.chance(0.3):
                found["on_error"]["redrive"] = {"attempts": 1}
        if depth >= 0 and self.chance(0.15):
            found["finalize"] = self.steps(-1, aside=True)
        return found

    def step(self, depth, aside=False, loop=False, once=True):
        kind = self.random.choice(KINDS + HOLDERS * (depth > 0))
        if (kind == "call" and (aside or not once or depth <= 0)) or (self.is_saga and kind in NOT_IN_A_SAGA):
            kind = "action"
        id = f"s{next(self.numbers)}"

        def inner(**changes):
            return self.steps(depth - 1, **{"aside": aside, "loop": loop, "once": once} | changes)

        def condition():
            return self.random.choice(["true", "true", "false"])

        step = {
            "action": lambda: self.action(id, aside, once),
            "set": lambda: {"set": 1},
            "fail": lambda: {"fail": "no", "when": condition()},
            "exit": lambda: {"exit": self.random.choice(["route"] + ["loop"] * loop + ["workflow"] * (not aside))},
            "sleep": lambda: {"sleep": self.random.choice([0.2, 1.5])},
            "call": lambda: self.call(id, depth),
            "if": lambda: {"if": condition(), "then": inner(), "else": inner()},
            "group": lambda: {"group": inner()},
            "try": lambda: {"try": inner(), "catch": inner()},
            "router": lambda: {"router": [{"when": condition(), "steps": inner()} for _ in range(2)]},
            "for_each": lambda: {
                "for_each": [1, 2],
                "concurrency": self.random.randint(1, 2),
                "steps": inner(loop=True),
            },
            "parallel": lambda: {"parallel": inner() + inner()},
            "repeat": lambda: {"repeat": inner(loop=True), "until": "index >= 1"},
            "wait_for": lambda: {"wait_for": "go", "timeout": 1.5, "steps": inner(once=False)},
        }[kind]()
        step |= {"id": id, "continue_on_error": not self.is_saga and self.chance(0.05)}
        step |= self.trimmings(depth, aside)
        return step

    def action(self, id, aside, once):
        body = {"where": "{{ input.where }}"} if once and not aside else {}
        if aside or self.chance(0.3):
            return self.request(id, body)
        step = self.request(id, body | {"has_undo": True})
        step["undo"] = [
            self.request(f"undo_{id}", body if body and self.chance(0.5) else {"of": f"{{{{ {id}.body.id }}}}"})
        ]
        return step

    def request(self, id, body):
        retry = {"attempts": self.random.randint(1, 3), "delay": self.random.choice([0.1, 0.6])}
        step = service.post(id, body, idempotent=self.chance(0.4), retry=retry)
        if self.chance(0.4):
            step["verify"] = service.verify(id, service.AFTER if self.chance(0.9) else None)
        elif self.chance(0.5):
            self.unverified.append(step)
        return step

    def add_verify(self):
        """Changes the workflows that were given out."""
        for step in self.unverified:
            step["verify"] = service.verify(step["id"])

    def call(self, id, depth):
        self.children[f"child_{id}"] = self.workflow(depth - 1)
        return {"call": f"child_{id}", "with": {"where": "{{ uuid() }}"}, "retry": self.random.randint(1, 2)}

    def effects(self, steps, indexes=""):
        """The paths of the effects that a saga has once it is complete, read from its text alone."""
        found = Counter()
        for step in steps:
            if "action" in step:
                found[step["id"] + indexes] += 1
            elif "call" in step:
                found += self.effects(self.children[step["call"]]["steps"])
            elif "for_each" in step or "repeat" in step:
                for index in range(2):
                    found += self.effects(step.get("repeat") or step["steps"], f"{indexes}[{index}]")
            elif "if" in step:
                found += self.effects(step["then" if step["if"] == "true" else "else"], indexes)
            else:
                routes = [
                    inner for route in step.get("router", ()) if route["when"] == "true" for inner in route["steps"]
                ]
                found += self.effects(step.get("group") or step.get("parallel") or routes, indexes)
        return found
