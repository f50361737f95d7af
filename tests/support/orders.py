"""An order whose lines and whose shipping can each be parked, in many shapes, and the ledger of its effects."""

import itertools

from support import bodies
from support.lab import Lab, do

from mendflow import StepError

EFFECTS = ("open", "reserveA", "chargeA", "reserveB", "chargeB", "ship", "mail")
_RESTS_ON = {"mail": "ship"} | {f"charge{line}": f"reserve{line}" for line in "ABC"}
_BREAK = {"on_error": "break"}


def _act(id, line="", **keys):
    undo = [{"id": f"un_{id}", "action": "x:revert", "with": {"of": f"{{{{ {id} }}}}"}}]
    return {"id": id, "action": "x:act", "with": {"what": id + line}, "undo": undo, **keys}


def _line(name, **keys):
    return [_act("reserve", name, **keys), _act("charge", name, **keys)]


def _loop(steps, **keys):
    return {"id": "lines", "for_each": ["A", "B"], "as": "line", "steps": steps, **keys}


_CALL = {"id": "one", "call": "child", "with": {"line": "{{ line }}"}}
_OWN, _GIVEN = "{{ line }}", "{{ input.line }}"
# The step that does the lines, and the steps of the child that it may call.
LINES = {
    "loop": (_loop(_line(_OWN, **_BREAK)), None),
    "loop at once": (_loop(_line(_OWN, **_BREAK), concurrency=2), None),
    "parked calls": (_loop([_CALL | _BREAK]), _line(_GIVEN)),
    "children that park": (_loop([_CALL]), _line(_GIVEN, **_BREAK)),
    "both park": (_loop([_CALL | _BREAK]), [_act("reserve", _GIVEN), _act("charge", _GIVEN, **_BREAK)]),
    "loop in a child": ({"id": "lines", "call": "child"}, [_loop(_line(_OWN, **_BREAK))]),
    "branches": (
        {"id": "lines", "parallel": [{"group": [_act(f"reserve{n}"), _act(f"charge{n}")], **_BREAK} for n in "AB"]},
        None,
    ),
    "nested": (
        _loop([_act("reserve", _OWN, **_BREAK), {"for_each": [1], "steps": [_act("charge", _OWN, **_BREAK)]}]),
        None,
    ),
}
LINES_IN_PYTHON = {
    "each": "await each(['A', 'B'], line, on_error='break')",
    "each of calls": "await each(['A', 'B'], lambda name: call(one_line, name), on_error='break')",
    "each in a child": "await call(all_lines)",
}
AROUND = ("stop", "rollback", "break", "group", "called", "called and parks")

_PYTHON = """
async def revert(of): await x.revert(of=of)
opening, reserve, charge, ship, mail = (
    step(x.act, undo=revert, id=id) for id in ("open", "reserve", "charge", "ship", "mail")
)
fetch = step(x.fetch, id="fetch")
async def line(name):
    await reserve(what="reserve" + name)
    await charge(what="charge" + name)
@mendflow.workflow
async def one_line(name: str): await line(name)
@mendflow.workflow
async def all_lines(): await each(['A', 'B'], line, on_error="break")
async def order(_=None):
    await opening(what="open")
    %s
    await ship(what="ship")
    await mail(what="mail")
"""


def _fetching(steps):
    """The steps, with the list of lines read by an action just before its loop."""
    fetched = [{"id": "fetch", "action": "x:fetch"}]
    return [
        each
        for step in steps
        for each in ([*fetched, step | {"for_each": "{{ fetch }}"}] if "for_each" in step else [step])
    ]


class Orders(Lab):
    """`mood` says what becomes of the next call: "ok", "refused", or "lost" for one that lands but gives no reply.

    With `fetch`, the lines are what that gives each time, and not always A and B.
    """

    def __init__(self, folder, lines, around, mood, fetch=None):
        super().__init__(folder)
        self.fetch = fetch
        self.mood, self._numbers = mood, itertools.count()
        self.landed = {}  # what each call gave, by its idempotency key
        self.standing = []  # such as `chargeA 3`
        self.repeats_asked = 0
        self.wrongs = []
        on_failure = "rollback" if around == "rollback" else "stop"
        if lines in LINES_IN_PYTHON:
            body = "await order()" if around in ("stop", "rollback") else "await each([1], order, on_error='break')"
            source = (_PYTHON % LINES_IN_PYTHON[lines]).replace("['A', 'B']", "await fetch()" if fetch else "'AB'")
            bodies.write(self, body, source, f"on_failure={on_failure!r}")
            return
        step, child = LINES[lines]
        keys = _BREAK if around in ("break", "called and parks") else {}
        steps = [_act("open"), step, _act("ship", **keys), _act("mail", **keys)]
        if fetch:
            steps, child = _fetching(steps), child and _fetching(child)
        if around == "group":
            steps = [{"id": "all", "group": steps, **_BREAK}]
        if around.startswith("called"):
            self.put(middle=steps)
            steps = [{"call": "middle"}]
        self.put(main={"on_failure": on_failure, "steps": steps}, **({"child": child} if child else {}))

    def names(self):
        return [each.split()[0] for each in self.standing]

    def behaviour(self, name, call):
        if name == "fetch":
            return do(returns=self.fetch())
        what = call.args.get("what", name)
        if (mood := self.mood(name, call.args)) == "refused":
            return do(StepError(f"{what} was refused", type="Refused"), takes=0.1)
        if call.key in self.landed:
            self.wrongs.append(f"{call.label} has the key of an earlier effect")
        result = self.landed[call.key] = self._act(**call.args) if name == "act" else self._revert(**call.args)
        lost = StepError(f"{what} got no reply", type="Lost", outcome_unknown=True)
        return do(lost if mood == "lost" else None, result, takes=0.1)

    def _act(self, what):
        if self.names().count(what) > self.repeats_asked:
            self.wrongs.append(f"{what} was done twice")
        if _RESTS_ON.get(what, "open") not in (what, *self.names()):
            self.wrongs.append(f"{what} was done on what had been undone")
        self.standing.append(effect := f"{what} {next(self._numbers)}")
        return effect

    def _revert(self, of):
        if of in self.standing:
            self.standing.remove(of)
        else:
            self.wrongs.append(f"{of} was undone, but did not stand")
        return True
