"""Error handler routes and their directives.

A route that leads straight to its directive is one handler, and a router of such routes is a list of them. Where the
way to a directive depends on the route's own steps, the route raises an error that is named after the directive, and
a `group` around the failed step and the rest of its flow has a handler for that.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from mendflow.base.values import Json
from mendflow.importers.code import Code, Key, code
from mendflow.importers.draft import Draft, Reader, Step, filled
from mendflow.importers.make import bundles, filters, mappings
from mendflow.importers.make.modules import Module
from mendflow.importers.source import Source

DIRECTIVES = {f"builtin:{name}": name.lower() for name in ("Resume", "Ignore", "Break", "Commit", "Rollback")}
ROUTER = "builtin:BasicRouter"
_ERROR_FIELDS = {"message": "message", "type": "type", "detail": "details"}


def title(module: Source) -> str:
    return f"{module.text('id')} {module.text('module')}".strip()


def every_module(flow: list[Source], handlers: bool = True) -> Iterator[Source]:
    for module in flow:
        yield module
        for route in (*module.children("routes"), *module.children("branches")):
            yield from every_module(route.children("flow"), handlers)
        yield from every_module(route_of(module)) if handlers else ()


def route_of(module: Source) -> list[Source]:
    """Blueprints written by hand also wrap the route in `{flow: [...]}`."""
    entries = module.children("onerror")
    return [inner for entry in entries for inner in (entry.children("flow") if "flow" in entry.value else [entry])]


class ConvertFlow(Protocol):
    """Turns the modules of a flow into steps."""

    def __call__(self, flow: list[Source], filtered: bool) -> list[Step]: ...


class Handlers:
    def __init__(self, draft: Draft, convert: ConvertFlow) -> None:
        self.draft, self._convert_flow = draft, convert
        self._raised: list[Step] = []  # handlers for directives that were raised as errors, and have no group yet
        self._owners: list[Module] = []

    @property
    def inside(self) -> bool:
        return bool(self._owners)

    def convert(self, owner: Module) -> list[Step]:
        if not (route := route_of(owner.source)):
            return []
        draft, waiting = self.draft, self.draft.take_hoisted()
        earlier, self._raised = self._raised, []
        self._owners.append(owner)
        draft.loops += [None] * (owner.name == ROUTER)
        with draft.scope():
            for module in every_module([owner.source], handlers=False):
                draft.names[module.text("id")] = _failed(module, draft.names.get(module.text("id")))
            handlers = [self._handler(each) for each in self._alternatives(route)]
        del draft.loops[len(draft.loops) - (owner.name == ROUTER) :]
        self._owners.pop()
        # A directive that is not allowed here climbs out of the handler that this module is in.
        owner.onward = [each for each in self._raised if self._allowed(each["then"], self.inside)]
        self._raised = earlier + [each for each in self._raised if not self._allowed(each["then"], self.inside)]
        draft.hoisted = waiting
        return handlers

    def raise_directive(self, module: Source) -> Step:
        return self._raise(self._directive(module), module)

    def _raise(self, handler: Step, module: Source) -> Step:
        name = self.draft.new_id(f"{handler['then'].title()}_{module.text('id')}")
        error = {"type": name, "message": Code("error.message")}
        if "output" in handler:
            error["details"], handler["output"] = handler["output"], Code("error.details")
        self._raised.append({"errors": [name]} | handler)
        self.draft.differs(f"the route raises `{name}` with the first error as its cause, and the group's handler acts")
        return {"id": self.draft.new_id(name.lower()), "fail": error}

    def _alternatives(self, route: list[Source]) -> list[list[Source]]:
        router = route[0]
        if len(route) > 1 or router.text("module") != ROUTER or router.child("filter").get("conditions"):
            return [route]
        routes = router.children("routes")
        flows = [each.children("flow") for each in routes]
        plain = all(flow and _leads_straight(flow) and flow[-1].text("module") in DIRECTIVES for flow in flows)
        if not flows or not plain or route_of(router) or any(each.flag("disabled") for each in routes):
            return [route]
        if (fallback := router.child("parameters").whole("else")) is not None and fallback < len(flows):
            flows.append(flows.pop(fallback))
        with self.draft.converting(title(router)):
            self.draft.account(router, "a list of handlers")
        return flows

    def _handler(self, route: list[Source]) -> Step:
        draft, last = self.draft, route[-1]
        with draft.scope():
            with draft.converting(title(route[0])):
                when = filters.convert(route[0].child("filter"), draft)
            steps = draft.take_hoisted()
            if steps:  # the filter needs a placeholder, so it is tested in the route, which lets the error out again
                again = {key: Code("error").at(key) for key in ("type", "message", "details")}
                steps.append({"id": draft.new_id("unhandled"), "when": code(when).negated(), "fail": again})
                when = None
            directive = DIRECTIVES.get(last.text("module"))
            if directive and _leads_straight(route) and self._allowed(directive, len(self._owners) > 1):
                steps += self._convert_flow(route[:-1], filtered=True)
                with draft.converting(title(last)):
                    ending = self._directive(last)
                steps += draft.take_hoisted()
            else:
                steps += self._convert_flow(route, filtered=True)
                ending = {"then": "ignore"}
                if len(self._owners) > 1 and not directive:  # the outer route's directive must not be reached
                    steps.append(self._raise(ending, last))
        return filled({"when": when, "steps": steps}) | ending

    def _directive(self, module: Source) -> Step:
        draft, mapper = self.draft, module.child("mapper")
        handler: Step = {"then": DIRECTIVES[module.text("module")]}
        draft.account(module, f"the directive `{handler['then']}`")
        if handler["then"] == "resume":
            owner = self._owners[-1]
            output: Json = owner.substitute(mappings.convert(mapper.value, draft))
            return handler | {"output": [output] if owner.gives_many else output}
        if handler["then"] == "break":
            handler |= filled({"redrive": self._redrive(mapper if mapper.value else module.child("parameters"))})
        draft.drop_rest(mapper)
        return handler

    def _redrive(self, mapper: Source) -> Step | None:
        count, minutes = mapper.whole("count"), mapper.whole("interval")
        if mapper.get("retry") in (None, False, "false") or count == 0:
            return None
        given = {key: mapper.get(key) for key in ("retry", "count", "interval")}
        if any("{{" in str(value) for value in given.values()):
            why = "`redrive` takes no expressions; write the numbers of this Break into it, and remove this step"
            self.draft.stand_in("redrive", mappings.convert(given, self.draft), why)
        return {"attempts": count or 3, "delay": f"{15 if minutes is None else min(minutes, 525_600)}m", "backoff": 1}

    @staticmethod
    def _allowed(directive: str, in_a_handler: bool) -> bool:
        return not in_a_handler or directive == "resume"


def _leads_straight(route: list[Source]) -> bool:
    """Whether nothing but its first filter can keep an error from the route's last module."""
    filtered = any(any(module.child("filter").rows("conditions")) for module in route[1:])
    others = any(module.text("module") in DIRECTIVES for module in every_module(route[:-1], handlers=False))
    loops = any(map(bundles.may_be_many, route))
    return not others and (route[-1].text("module") == "builtin:Ignore" or not (filtered or loops))


def _failed(module: Source, output: Reader | None) -> Reader:
    def read(keys: Sequence[Key]) -> Code:
        if not keys or keys[0] != "error":
            return output(keys) if output else code(None)
        if list(keys[1:]) == ["type"] and module.text("module") == "json:ParseJSON":
            return code("DataError")  # here it is an `ExpressionError`
        if len(keys) == 2 and keys[1] in ("message", "type"):
            return Code(f"error.{keys[1]}", kind="text")
        return Code("error").at(*(_ERROR_FIELDS.get(key, key) if isinstance(key, str) else key for key in keys[1:]))

    return read
