"""Random bodies for workflows in Python. Each call has a name of its own, and its loop indexes as its argument."""

import itertools
import random
import textwrap

from support.lab import UNKNOWN, do


class RandomBody:
    """`sure` has the calls that a completed run must have made: those outside races, handlers and ignored items."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.script, self.idempotent, self.sure = {}, set(), set()
        self.keys = self.random.choice(["", "on_failure='rollback'"])
        self.text = self.block(3, [], True)

    def block(self, depth, loops, is_sure):
        return "\n".join(self.statement(depth, loops, is_sure) for _ in range(self.random.randint(1, 2 + depth // 3)))

    def inner(self, depth, loops, is_sure):
        return textwrap.indent(self.block(depth - 1, loops, is_sure), "    ")

    def function(self, depth, loops, is_sure, parameter=""):
        name = f"f{next(self.numbers)}"
        return name, f"async def {name}({parameter}):\n{self.inner(depth, loops, is_sure)}\n"

    def statement(self, depth, loops, is_sure):
        kinds = (
            ["call"] * 3 + ["sleep"] + ["gather", "group", "race", "except", "finally", "each", "timeout"] * (depth > 0)
        )
        kind, pick = self.random.choice(kinds), self.random.choice
        if kind == "call":
            return self.call(loops, is_sure)
        if kind == "sleep":
            return f"await {pick(['sleep', 'asyncio.sleep'])}({pick([0.3, 3])})"
        if kind == "except":
            return f"try:\n{self.inner(depth, loops, False)}\nexcept* StepFailed:\n{self.inner(depth, loops, False)}"
        if kind == "finally":
            return f"try:\n{self.inner(depth, loops, is_sure)}\nfinally:\n{self.inner(depth, loops, False)}"
        if kind == "timeout":
            inside = textwrap.indent(self.inner(depth, loops, False), "    ")
            return f"try:\n    async with asyncio.timeout(1.1):\n{inside}\nexcept TimeoutError: pass"
        if kind == "each":
            item, on_error = f"i{len(loops)}", pick([None, "ignore", "break"])
            name, text = self.function(depth, [*loops, item], is_sure and on_error != "ignore", item)
            return f"{text}await each(range(2), {name}, concurrency={pick([1, 2])}, on_error={on_error!r})"
        (a, first), (b, second) = (self.function(depth, loops, is_sure and kind != "race") for _ in range(2))
        return (
            first
            + second
            + {
                "gather": f"await asyncio.gather({a}(), {b}())",
                "group": f"async with asyncio.TaskGroup() as g{a}: g{a}.create_task({a}()); g{a}.create_task({b}())",
                "race": f"_, left = await asyncio.wait([asyncio.create_task(f()) for f in ({a}, {b})], "
                "return_when='FIRST_COMPLETED')\nfor task in left: task.cancel()",
            }[kind]
        )

    def call(self, loops, is_sure):
        name, chance = f"c{next(self.numbers)}", self.random.random
        keys = f", undo=x.undo_{name}" * (chance() < 0.3)
        if chance() < 0.3:
            keys += ", idempotent=True"
            self.idempotent.add(name)
        takes = self.random.choice([0, 0, 0.2, 0.7, 1.6])
        error = self.random.choice([None] * 7 + ["Boom", "Boom", UNKNOWN.error])
        self.script[name] = [do(error, takes=takes), do(takes=takes)]
        self.sure.update((name, at) for at in itertools.product(range(2), repeat=len(loops)) if is_sure)
        return f"await step(x.{name}{keys})(at=[{', '.join(loops)}])"
