"""A flow of modules as steps. Each bundle that a module gives runs the rest of the flow, so that becomes a loop."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mendflow.importers.code import Code, Key, Unconvertible, call, chain, code, pieces
from mendflow.importers.draft import Draft, Step, filled, reader, slug
from mendflow.importers.make import bundles, filters, functions, http_modules, mappings, modules, text_parser, variables
from mendflow.importers.make.handlers import DIRECTIVES, ROUTER, Handlers, title
from mendflow.importers.make.modules import Module
from mendflow.importers.source import Source

_ITERATORS = ("builtin:BasicFeeder", "builtin:Iterator")
_AGGREGATORS = ("builtin:BasicAggregator", "util:TextAggregator", "util:FunctionAggregator2", "json:AggregateToJSON")
_IF_ELSE, _MERGE = "builtin:BasicIfElse", "builtin:BasicMerge"
_TOTALS = {"sum": "sum", "count": "count", "max": "max", "min": "min", "avg": "average"}


@dataclass(slots=True)
class _Aggregation:
    module: Module
    depth: int = 0  # how many more loops lie between its source and it
    branch: int | None = None  # for a merge, which of its inputs this is


class Flows:
    def __init__(self, draft: Draft, variables: variables.Variables, gives_output: bool) -> None:
        self.gives_output = gives_output
        self.draft = draft
        self.variables = variables
        self.handlers = Handlers(self.draft, self.steps)
        self.returns: list[str] = []  # the steps that give the scenario's output
        self.responds = False
        self._merged: dict[str, Code] = {}  # by a merge's id, what the branch that ran gave it

    def steps(self, flow: list[Source], filtered: bool = False, closing: _Aggregation | None = None) -> list[Step]:
        """`filtered` says that the first module's filter was seen to. `closing` takes what reaches the flow's end."""
        draft, waiting = self.draft, self.draft.take_hoisted()
        whole = steps = list[Step]()
        aggregators = {_feeder(module): at for at, module in reversed(list(enumerate(flow)))}
        place = 0
        while place < len(flow):
            source, place = flow[place], place + 1
            if not source.text("module"):
                raise source.refusal("a module needs a `module`, such as `http:ActionSendData`")
            with draft.converting(title(source)):
                steps += [] if filtered and place == 1 else self._filter(source)
                if source.text("module") in DIRECTIVES:
                    steps += self._directive(source)
                    continue
                it = self._module(source)
                end = at if (at := aggregators.get(source.text("id"), -1)) >= place else None
                it.is_feeder, it.following = end is not None, flow[place:]
                made, items = self._convert(it)
                steps = self._onward(it, steps)
                steps += made
                if items is None:
                    continue
                if end is None:
                    if closing:
                        closing.depth += 1
                    steps.append(self._loop(it, items, flow[place:], closing))
                    closing, place = None, len(flow)
                else:
                    aggregation = _Aggregation(self._module(flow[end]))
                    steps.append(self._loop(it, items, flow[place:end], aggregation))
                    made = self._aggregated(aggregation, Code(steps[-1]["id"]))
                    steps = self._onward(aggregation.module, steps)
                    steps += made
                    place = end + 1
        steps += self._collect(closing) if closing else []
        draft.hoisted = waiting
        return whole

    def _onward(self, it: Module, steps: list[Step]) -> list[Step]:
        """The list that this module and those after it go into."""
        if not it.onward:
            return steps
        inner: list[Step] = []
        steps.append({"id": self.draft.new_id(f"{it.id}_onward"), "group": inner, "on_error": it.onward})
        return inner

    def _module(self, source: Source) -> Module:
        app, _, operation = source.text("module").partition(":")
        kind = re.sub(r"^(Basic|Function)|\d+$", "", operation) if app in ("builtin", "util") else app
        words = slug(_label(source)) or f"{slug(re.sub('(?<=[a-z])(?=[A-Z])', ' ', kind))}_{source.text('id')}"
        return Module(self.draft, source, self.draft.new_id(words.lower()))

    def _filter(self, source: Source, branch: int | None = None) -> list[Step]:
        """A merge has a filter for each `branch` as well as its own."""
        given = [source.child("filter")] if branch is None else source.children("filters")[branch:]
        if not given:
            return []
        filter = given[0]
        if (condition := filters.convert(filter, self.draft)) is None:
            return []
        step = {"id": self.draft.new_id(f"filter_{source.text('id')}"), "name": filter.text("name")}
        return [*self.draft.take_hoisted(), step | {"when": condition.negated(), "exit": "route"}]

    def _directive(self, source: Source) -> list[Step]:
        if self.handlers.inside:
            step = self.handlers.raise_directive(source)
        else:
            step = {"id": self.draft.new_id(f"end_{source.text('id')}")}
            if ends := {"builtin:Ignore": "route", "builtin:Commit": "workflow"}.get(name := source.text("module")):
                step["exit"] = ends
            else:
                step |= self.draft.placeholder(name, {}, f"`{name}`: it is in no error handler route")
            self.draft.account_step(source, step)
        return [*self.draft.take_hoisted(), step]

    def _convert(self, it: Module) -> tuple[list[Step], Code | None]:
        """The module's steps, and the list of its bundles if it may give several."""
        draft, source = self.draft, it.source
        try:
            steps = self._known(it)
        except Unconvertible as reason:
            steps = self._placeholder(it, str(reason))
        steps = [*draft.take_hoisted(), *steps]
        _track_escaping(steps, it)
        own = next(step for step in steps if step["id"] == it.id)
        own |= {"name": _label(source), "on_error": self.handlers.convert(it)}
        if "set" in own and not own["on_error"]:  # a handler could give another value
            draft.assign(Code(it.id), own["set"])
        draft.account_step(source, own)
        source.get("id", "version", "metadata", "filter")
        if it.gives_many:
            it.settings.get("continueWhenNoRes"), it.mapper.get("continueWhenNoRes")
        draft.drop_rest(source)
        steps = [*draft.unknown(it.settings, it.mapper), *steps]
        draft.names[source.text("id")] = it.bundle(output := Code(it.id))
        self.responds |= own.get("action") == "respond"
        if it.limit:
            output = output.cut(None, code(it.limit).as_number())
        if it.gives_many or not it.is_feeder:
            return steps, output if it.gives_many else None
        return steps, output.passes("list").choose(output, [output])

    def _known(self, it: Module) -> list[Step]:
        if variables.MODULES.fullmatch(it.name):
            return self.variables.convert(it)
        if it.name in text_parser.CONVERTERS:
            return text_parser.CONVERTERS[it.name](it)
        if it.name == _MERGE:
            return self._merge(it)
        if it.name == "json:ParseJSON":
            return self._parse_json(it)
        if it.name == ROUTER:
            step: Step = {"router": self._routes(it)}
        elif http_modules.MODULES.fullmatch(it.name):
            step = http_modules.convert(it)
        elif it.name == _IF_ELSE:
            step = self._if_else(it)
        elif it.name in _ITERATORS:
            step, it.gives_many = {"set": functions.items(code(mappings.bare(it.mapper.get("array"), it.draft)))}, True
            it.bundle = lambda item: reader(item, {"value": item.at("value").pipe("default", item)})
        elif it.name == "builtin:BasicRepeater":
            start, stride, count = (code(it.value(key) or 1).as_number() for key in ("start", "step", "repeats"))
            step, it.gives_many = {"set": call("range", start, start.op("+", count.op("*", stride)), stride)}, True
            it.bundle = lambda item: reader(item, {"i": item.of_kind("number")})
        elif it.name == "scenario-service:ReturnData":
            if self.draft.loops or self.handlers.inside:
                raise Unconvertible("a step inside a loop or a handler cannot give the workflow's `output`")
            step = {"set": mappings.convert(it.mapper.rest(), it.draft)}
            self.returns.append(it.id)
        elif it.name in _AGGREGATORS:
            raise Unconvertible("its source module is not earlier in the same route")
        else:
            step = modules.convert(it)
        return [{"id": it.id} | step]

    def _parse_json(self, it: Module) -> list[Step]:
        """Each item of a JSON list is a bundle."""
        it.settings.get("type"), it.needed("json")
        text, own = it.text("json"), Code(it.id)
        step = {"id": it.id, "set": code(text).pipe("fromjson")}
        if it.is_feeder or str(next(pieces(text), "")).lstrip().startswith("{"):
            return [step]
        if not self.handlers.inside and not self.gives_output:
            it.is_feeder = True
            return [step]
        # A directive or an output cannot be given from inside a loop.
        refusal = {"type": "DataError", "message": "The JSON is a list; put the steps that follow into a `for_each`"}
        return [step, {"id": self.draft.new_id(f"{it.id}_is_list"), "when": own.passes("list"), "fail": refusal}]

    def _placeholder(self, it: Module, reason: str) -> list[Step]:
        self.draft.hoisted.clear()
        is_single = bundles.at_most_one(it.source) and not it.is_feeder
        it.gives_many = it.is_feeder or (bundles.may_be_many(it.source) and not is_single)
        it.bundle, it.substitute = reader, dict
        given = filled(it.settings.value | it.mapper.value)
        it.settings.rest(), it.mapper.rest()
        why = f"`{it.name}`: {reason}" + "; the step must give a list of bundles" * it.gives_many
        why += "; the step must give the match's bundle, or null" * is_single
        parameters = mappings.convert(given, self.draft)
        if parameters.pop("__IMTCONN__", None) is not None:
            app = it.name.partition(":")[0]
            secret = it.connection(f"{app}_connection", f"the credential of its {app} connection in Make")
            parameters = {"connection": secret} | parameters
        step = self.draft.placeholder(it.name, parameters, why)
        return [{"id": it.id} | step, *(text_parser.unless_matched(it) if is_single else ())]

    def _routes(self, it: Module) -> list[Step]:
        fallback, routes = it.settings.whole("else"), []
        earlier = len(self.returns)
        for place, route in enumerate(it.source.children("routes")):
            flow = route.children("flow")
            filter = flow[0].child("filter") if flow else route.child("filter")
            with self.draft.converting(title(flow[0]) if flow else self.draft.source):
                when = filters.convert(filter, self.draft)
            if (returns := self.returns[earlier:]) and place != fallback:  # giving the output ends the scenario
                when = chain("and", [*(Code(id).passes("null") for id in returns), *([when] if when else [])])
            if route.flag("disabled"):
                when = code(False)
            head = {"name": filter.text("name"), "when": when, "fallback": place == fallback or None}
            routes.append(filled(head) | {"steps": self.steps(flow, filtered=True)})
            self.draft.drop_rest(route)
        return routes

    def _if_else(self, it: Module) -> Step:
        branches = []
        sources = it.source.children("branches")
        merge = next((each for each in it.following[:1] if each.text("module") == _MERGE), None)
        closings: list[_Aggregation] = []
        for place, branch in enumerate(sources):
            condition = code(False) if branch.flag("disabled") else filters.convert(branch, self.draft)
            closing = None
            if merge and branch.flag("merge"):
                # A merge lists either all the branches, or those that reach it.
                number = place if _inputs(merge) == len(sources) else len(closings)
                closings.append(closing := _Aggregation(Module(self.draft, merge, f"{it.id}_branch"), branch=number))
            steps = self.steps(branch.children("flow"), closing=closing)
            if not branch.flag("merge"):
                steps.append({"id": self.draft.new_id(f"{it.id}_end"), "exit": "route"})
            branches.append((condition, steps))
        if merge and not any(closing.depth for closing in closings):
            self._merged[merge.text("id")] = Code(it.id)
        otherwise: list[Step] = [{"id": self.draft.new_id(f"{it.id}_end"), "exit": "route"}]
        for condition, steps in reversed(branches):
            choice = {"if": condition, "then": steps, "else": otherwise}
            otherwise = [{"id": self.draft.new_id(f"{it.id}_else")} | choice] if condition else steps
        is_choice = len(otherwise) == 1 and "if" in otherwise[0]
        return otherwise[0] | {"id": it.id} if is_choice else {"group": otherwise}

    def _merge(self, it: Module) -> list[Step]:
        """The branch that ran has worked out the outputs as its last step, unless a handler ended it."""
        it.source.get("outputs", "filters")
        if (given := self._merged.get(it.source.text("id"))) is None:
            raise Unconvertible("it follows no if-else, or a branch can bring it several bundles")
        unreached = {"id": self.draft.new_id(f"{it.id}_unreached"), "when": given.passes("null"), "exit": "route"}
        return [unreached, {"id": it.id, "set": given}]

    def _loop(self, it: Module, items: Code, flow: list[Source], closing: _Aggregation | None) -> Step:
        def read(keys: Sequence[Key]) -> Code:
            if list(keys) in (["__IMTINDEX__"], [it.position]):
                number = loop.index().op("+", 1)
                return items.choose(number, None) if goes_on else number
            return items.pipe("length") if list(keys) == ["__IMTLENGTH__"] else it.bundle(loop.item())(keys)

        goes_on = bundles.gives_an_empty_one(it.source, flow)
        step: Step = {"id": self.draft.new_id(f"each_{it.id}"), "for_each": items.op("or", [{}]) if goes_on else items}
        with self.draft.looping(step) as loop:
            self.draft.names[it.source.text("id")] = read
            steps = self.steps(flow, closing=closing)
        self.draft.names.pop(it.source.text("id"), None)
        return step | {"steps": loop.body(steps)}

    def _collect(self, aggregation: _Aggregation) -> list[Step]:
        """The last step of a loop: what one bundle adds."""
        it = aggregation.module
        with self.draft.converting(title(it.source)):
            steps = self._filter(it.source, aggregation.branch)
            if aggregation.branch is not None:
                row: object = self._outputs(it.source, aggregation.branch)
            elif it.name == "util:TextAggregator":
                row = it.text("value")
            else:
                row = it.value("value") if it.name == "util:FunctionAggregator2" else it.whole()
            _track_escaping([{"set": row}], it)
            return [*steps, *self.draft.take_hoisted(), {"id": self.draft.new_id(f"{it.id}_row"), "set": row}]

    def _outputs(self, merge: Source, branch: int) -> object:
        values = {each.text("name"): each.entries("mappings")[branch:] for each in merge.children("outputs")}
        return mappings.convert({name: next(iter(rest), None) for name, rest in values.items()}, self.draft)

    def _aggregated(self, aggregation: _Aggregation, rows: Code) -> list[Step]:
        draft, it = self.draft, aggregation.module
        rows = rows.pipe("flatten", aggregation.depth) if aggregation.depth else rows
        with draft.converting(title(it.source)):
            it.settings.get("feeder", "target", "type", "space"), it.source.get("version", "metadata", "filter")
            total = _TOTALS.get(it.settings.text("fn").lower())
            if it.name == "util:TextAggregator":
                separator = it.settings.text("rowSeparator")
                separator = it.settings.text("otherRowSeparator") if separator == "other" else separator
                step: Step = {"set": {"text": rows.pipe("join", mappings.as_text(separator, draft))}}
            elif it.name == "json:AggregateToJSON":
                step = {"set": {"json": rows.pipe("tojson")}}
            elif total:
                step = {"set": {"result": functions.FUNCTIONS["length" if total == "count" else total](rows)}}
            else:
                step = {"set": {"array": rows}}
            flags = it.source.child("flags")
            stops = flags.flag("stopIfEmpty")
            unknown = (
                it.settings.rest()
                | flags.rest()
                | it.mapper.rest()
                | {key: it.source.get(key) for key in ("group", "groupBy") if it.source.get(key)}
            )
            if unknown or it.name not in _AGGREGATORS or (it.name == "util:FunctionAggregator2" and not total):
                why = f"`{it.name}`: only plain aggregators, which do not group, have an equivalent"
                step = draft.placeholder(it.name, {"bundles": rows, **unknown}, why)
            step |= {"id": it.id, "name": _label(it.source)}
            _track_escaping([step], it)
            before = draft.take_hoisted()
            step["on_error"] = self.handlers.convert(it)
            draft.account_step(it.source, step)
            draft.drop_rest(it.source)
        draft.names[it.source.text("id")] = reader(Code(it.id), {"__IMTAGGLENGTH__": rows.pipe("length")})
        if stops:
            before.append({"id": draft.new_id(f"{it.id}_empty"), "when": rows.negated(), "exit": "route"})
        return [*before, step]


def _feeder(module: Source) -> str | None:
    return module.child("parameters").text("feeder") or None


def _track_escaping(steps: list[Step], it: Module) -> None:
    """Text that a scenario has escaped for JSON itself must not be escaped again when it is sent."""
    computed = repr([step["set"] for step in steps if "set" in step])
    escapes = "tojson" in computed or ("replace(" in computed and "\\\\" in computed)
    if it.name != "json:ParseJSON" and (escapes or it.draft.escaped.intersection(re.findall(r"\w+", computed))):
        it.draft.escaped.add(it.id)


def _inputs(merge: Source) -> int:
    return max([len(merge.entries("filters")), *(len(each.entries("mappings")) for each in merge.children("outputs"))])


def _label(module: Source) -> str:
    return module.child("metadata").child("designer").text("name")
