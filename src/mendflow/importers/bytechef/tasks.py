"""ByteChef's tasks and flow controls, as steps."""

import re
from collections.abc import Callable, Sequence

from mendflow.base.values import Json
from mendflow.definition.units import duration
from mendflow.importers.bytechef import components, conditions, formulas
from mendflow.importers.code import Code, Key, Unconvertible, code, first_set
from mendflow.importers.draft import Draft, Loop, Reader, Step, filled, reader
from mendflow.importers.source import Source

_AT_ONCE = 16
_MOST_ROUNDS = 1_000_000
# ByteChef retries whatever went wrong.
_EVERY_ERROR = ["ConnectionError", "TimeoutError", "ServiceError", "RateLimitError", "InvalidAccessTokenError"]
_EVERY_ERROR += ["DataError", "DuplicateDataError"]
_NO_OUTPUT = ("condition", "loop", "each", "parallel", "fork-join", "on-error")


def type_of(task: Source) -> str:
    """Without its version."""
    return re.sub(r"/v\d+(?=/|$)", "", task.text("type"), count=1)


class Tasks:
    def __init__(self, draft: Draft, max_retries: int) -> None:
        self.draft = draft
        self.max_retries = max_retries  # of the workflow, which ByteChef gives to the outermost tasks only
        self.responses: list[str] = []  # the steps that answer a calling workflow
        self._prefixes: dict[str, str] = {}  # for names that several branches give
        self._last_output = code(None)  # of the loop body that was converted last
        self._in_finalize = False
        self._breakable = False
        self._controls: dict[str, Callable[[Step, Source, str], list[Step] | None]] = {
            "condition": self._condition,
            "branch": self._branch,
            "on-error": self._on_error,
            "loop": self._loop,
            "each": self._each,
            "map": self._map,
            "parallel": self._parallel,
            "fork-join": self._parallel,
            "subflow": self._subflow,
            "loopBreak": self._loop_break,
            "terminate": self._terminate,
        }

    def steps(self, tasks: list[Source], outermost: bool = False) -> list[Step]:
        waiting = self.draft.take_hoisted()
        steps = [step for task in tasks for step in self._task(task, self.max_retries if outermost else 0)]
        self.draft.hoisted = waiting
        return steps

    def _task(self, task: Source, default_retries: int) -> list[Step]:
        draft, kind = self.draft, type_of(task)
        if not kind:
            raise task.refusal("a task needs a `type`")
        name = task.text("name") or kind.rpartition("/")[2]
        with draft.converting(name):
            before = self.steps(task.children("pre"))
            id = draft.new_id(self._prefixes.get(name, "") + name)
            step: Step = {"id": id, "name": task.text("label") or task.text("description")}
            parameters, after = task.child("parameters"), None
            known = draft.names.get(name)
            try:
                if kind in self._controls:
                    after = self._controls[kind](step, parameters, name)
                    if draft.names.get(name) is known:
                        draft.names[name] = reader(Code(id))
                else:
                    self._component(step, task, parameters, name)
            except Unconvertible as reason:
                draft.hoisted.clear()
                given = formulas.convert(parameters.value, draft)
                step |= draft.placeholder(kind, given, f"`{task.text('type')}`: {reason}")
                draft.names[name] = reader(Code(id))
                parameters.rest()
            self._policy(step, task, default_retries)
            draft.account_step(task, step)
            if id != name and name not in self._prefixes and task.text("name"):
                draft.differs(f"its step has the id `{id}`")
            # All the parameters of a flow control are known, so ByteChef too ignores any other.
            before += [] if kind in self._controls else draft.unknown(parameters)
            steps = [*before, *draft.take_hoisted(), step, *(after or ()), *self.steps(task.children("post"))]
            steps = self._finalized(steps, task, id)
            task.get("description", "metadata", "node")
            draft.drop_rest(task, parameters)
        return steps

    def _component(self, step: Step, task: Source, parameters: Source, name: str) -> None:
        kind = type_of(task)
        if kind not in components.CONVERTERS:
            raise Unconvertible("Mendflow has no action for it")
        it = components.Component(self.draft, task, parameters, kind.partition("/")[2], Code(step["id"]))
        if kind == components.RESPONSE and (self.draft.loops or self._in_finalize):
            raise Unconvertible("a step inside a loop or `finalize` cannot give the workflow's `output`")
        step |= components.CONVERTERS[kind](it)
        if "set" in step:
            self.draft.assign(it.output, step["set"])
        self.draft.names[name] = it.read or reader(it.output)
        if kind == components.RESPONSE:
            self.responses.append(step["id"])

    def _policy(self, step: Step, task: Source, default_retries: int) -> None:
        retries, timeout = task.whole("maxRetries"), task.text("timeout")
        if retries is None and task.get("maxRetries") is not None:
            raise task.refusal("`maxRetries` must be a whole number", "maxRetries")
        if "action" not in step and "call" not in step:
            if (retries or timeout) and "set" not in step:
                why = "`retry` and `timeout` are for actions and calls; set them inside the next step; remove this one"
                self.draft.stand_in("policy", filled({"maxRetries": retries, "timeout": timeout}), why)
            return
        if retries := retries or default_retries:
            attempts = retries + 1
            step["retry"] = attempts
            if step.get("action") in ("http", "email", "slack", "telegram"):
                step |= {"retry": {"attempts": attempts, "errors": _EVERY_ERROR}, "idempotent": True}
                self.draft.differs(
                    "as before, a retry may repeat what took effect; remove `idempotent` to prevent that"
                )
        if timeout:
            try:
                step["timeout"] = timeout.lower() if duration(timeout) > 0 else "none"
            except ValueError as error:
                raise task.refusal(str(error), "timeout") from None

    def _finalized(self, steps: list[Step], task: Source, id: str) -> list[Step]:
        if not (tasks := task.children("finalize")):
            return steps
        outer = self._in_finalize, self._breakable
        self._in_finalize, self._breakable = True, False
        with self.draft.scope():
            finalize = self.steps(tasks)
        self._in_finalize, self._breakable = outer
        whole = steps[0] if len(steps) == 1 else {"id": self.draft.new_id(f"{id}_group"), "group": steps}
        return [whole | {"finalize": finalize}]

    def _condition(self, step: Step, parameters: Source, _: str) -> list[Step]:
        step["if"] = conditions.convert(parameters, self.draft)
        branches = {"then": parameters.children("caseTrue"), "else": parameters.children("caseFalse")}
        (step["then"], step["else"]), merges = self._alternatives(branches)
        return merges

    def _branch(self, step: Step, parameters: Source, _: str) -> list[Step]:
        draft, cases = self.draft, parameters.children("cases")
        subject = code(formulas.convert(parameters.get("expression"), draft))
        tests = [subject.op("==", formulas.convert(case.get("key", default=""), draft)) for case in cases]
        values = [formulas.convert(case.get("value"), draft) for case in cases]
        branches = {f"case{number}": case.children("tasks") for number, case in enumerate(cases, 1)}
        (*bodies, otherwise), merges = self._alternatives(branches | {"default": parameters.children("default")})
        for body, value in zip(bodies, values, strict=True):
            if value is not None:
                body.append({"id": draft.new_id(f"{step['id']}_value"), "set": value})
        ids = [step["id"], *(draft.new_id(f"{step['id']}_case{number}") for number in range(2, len(cases) + 1))]
        if len(cases) > 8:  # a chain of `else` would nest too deeply
            return self._flat_branch(step, list(zip(tests, bodies, strict=True)), otherwise) + merges
        for id, test, body in reversed(list(zip(ids, tests, bodies, strict=False))):
            otherwise = [{"id": id, "if": test, "then": body, "else": otherwise}]
        step |= otherwise[0] if cases else {"group": otherwise}
        return merges

    def _flat_branch(self, step: Step, cases: list[tuple[Code, list[Step]]], otherwise: list[Step]) -> list[Step]:
        routes = self.draft.new_id(f"{step['id']}_cases")
        firsts = {test.text: {"when": test, "steps": body} for test, body in reversed(cases)}
        router = {"id": routes, "router": [*reversed(firsts.values()), {"fallback": True, "steps": otherwise}]}
        step["group"] = [router, {"id": self.draft.new_id(f"{step['id']}_output"), "set": Code(routes).at(0)}]
        return []

    def _on_error(self, step: Step, parameters: Source, _: str) -> list[Step]:
        branches = {"try": parameters.children("main-branch"), "catch": parameters.children("on-error-branch")}
        (step["try"], step["catch"]), merges = self._alternatives(branches, last_sees_first=True)
        return merges

    def _alternatives(
        self, branches: dict[str, list[Source]], last_sees_first: bool = False
    ) -> tuple[list[list[Step]], list[Step]]:
        """The branches' steps, and a step for each variable that several of them set, with the value that it got."""
        draft, before, prefixes = self.draft, self.draft.names, self._prefixes
        variables = [{task.text("name") for task in tasks if type_of(task) == "var/set"} for tasks in branches.values()]
        shared = {name for name in set().union(*variables) if name and sum(name in each for each in variables) > 1}
        bodies: list[list[Step]] = []
        given: dict[str, list[Reader]] = {}
        for label, tasks in branches.items():
            start = draft.names if last_sees_first else before
            draft.names = start.copy()
            self._prefixes = prefixes | dict.fromkeys(shared, f"{label}_")
            bodies.append(self.steps(tasks))
            for name, read in draft.names.items():
                if read is not start.get(name):
                    given.setdefault(name, []).insert(0, read)
        self._prefixes, draft.names, merges = prefixes, before, []
        for name, readers in given.items():
            draft.names[name] = _whichever([*readers, before[name]] if name in before else readers)
            if name in shared:
                id = draft.new_id(prefixes.get(name, "") + name)
                merges.append({"id": id, "set": draft.names[name](())})
                draft.names[name] = reader(Code(id))
        return bodies, merges

    def _loop(self, step: Step, parameters: Source, name: str) -> None:
        if not parameters.flag("loopForever"):
            return self._for_each(step, parameters, name, breakable=True)
        parameters.get("items")
        step["max"] = _MOST_ROUNDS
        self.draft.differs(f"an endless loop fails after {_MOST_ROUNDS:,} rounds; raise its `max` for more")
        step["repeat"] = self._body(step, parameters, name, lambda _: code(None), breakable=True)
        return None

    def _each(self, step: Step, parameters: Source, name: str) -> None:
        self._for_each(step, parameters, name, breakable=False)
        step["concurrency"] = _AT_ONCE
        self.draft.differs(f"{_AT_ONCE} items run at once; change `concurrency` for more")

    def _map(self, step: Step, parameters: Source, name: str) -> None:
        self._each(step, parameters, name)
        tasks = parameters.children("iteratee")
        if not tasks or type_of(tasks[-1]) in _NO_OUTPUT:
            self.draft.names[name] = lambda _: code(None)
            self.draft.differs(f"it ends in a task without output, so it reads as null; `{step['id']}` has the list")
        elif self._last_output.text != step["steps"][-1]["id"]:
            step["steps"].append({"id": self.draft.new_id(f"{step['id']}_output"), "set": self._last_output})

    def _for_each(self, step: Step, parameters: Source, name: str, breakable: bool) -> None:
        items = step["for_each"] = formulas.convert(parameters.get("items", "list", default=[]), self.draft)
        kind = "number" if isinstance(items, Code) and items.kind == "numbers" else None
        step["steps"] = self._body(step, parameters, name, lambda loop: loop.item().of_kind(kind), breakable)

    def _body(
        self, step: Step, parameters: Source, name: str, item: Callable[[Loop], Code], breakable: bool
    ) -> list[Step]:
        def read(keys: Sequence[Key]) -> Code:
            if keys and keys[0] in ("item", "index"):
                return (item(loop) if keys[0] == "item" else loop.index()).at(*keys[1:])
            return code({"item": item(loop), "index": loop.index()}).at(*keys)

        outer, self._breakable = self._breakable, breakable
        with self.draft.looping(step) as loop:
            self.draft.names[name] = read
            steps = self.steps(tasks := parameters.children("iteratee"))
            last = self.draft.names.get(tasks[-1].text("name")) if tasks else None
            self._last_output = last(()) if last else Code(steps[-1]["id"] if steps else "null")
        self._breakable = outer
        return loop.body(steps)

    def _parallel(self, step: Step, parameters: Source, _: str) -> None:
        before, given = self.draft.names, dict[str, Reader]()
        step["parallel"] = []
        for tasks in [[task] for task in parameters.children("tasks")] + parameters.rows("branches"):
            self.draft.names = before.copy()
            steps = self.steps(tasks)
            given |= {name: read for name, read in self.draft.names.items() if read is not before.get(name)}
            group = {"id": self.draft.new_id(f"{step['id']}_branch"), "group": steps} if len(steps) != 1 else steps[0]
            step["parallel"].append(group)
        self.draft.names = before | given

    def _subflow(self, step: Step, parameters: Source, _: str) -> None:
        workflow: Json = formulas.convert(parameters.text("workflowUuid", "workflowId"), self.draft)
        step |= self.draft.call(workflow, formulas.convert(parameters.get("inputs", default={}), self.draft))

    def _loop_break(self, step: Step, parameters: Source, _: str) -> None:
        if not self._breakable:
            raise Unconvertible("the nearest loop around it is not a `loop`")
        step["exit"] = "loop"

    def _terminate(self, step: Step, parameters: Source, _: str) -> None:
        if self._in_finalize:
            raise Unconvertible("`finalize` cannot end the workflow")
        step |= filled({"exit": "workflow", "name": parameters.text("message")})
        self.draft.differs("the run ends as `completed`, with no output, where ByteChef calls it STOPPED")


def _whichever(readers: list[Reader]) -> Reader:
    """Reads the one that ran. A field of a step that did not run is missing."""
    if len(readers) == 1:
        return readers[0]

    def read(keys: Sequence[Key]) -> Code:
        found = [each(keys) for each in readers]
        return first_set(each.pipe("default", None) if each.may_be_missing else each for each in found)

    return read
