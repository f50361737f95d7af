"""The blueprints of Make and Workfront Fusion."""

from collections.abc import Callable, Collection, Sequence

from mendflow.base.values import Json
from mendflow.importers.code import Code, Key, first_set
from mendflow.importers.draft import Draft, Reader, Step, filled, reader
from mendflow.importers.make.flows import Flows
from mendflow.importers.make.handlers import every_module, route_of, title
from mendflow.importers.make.variables import Variables
from mendflow.importers.source import Source

_WRAPPERS = ("response", "blueprint")  # as Make's API gives a blueprint
_WEBHOOK = "gateway:CustomWebHook"
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
_PASSING = ["ConnectionError", "RateLimitError", "TimeoutError"]  # Make tries these again by itself, 8 times
_STARTS = (_WEBHOOK, "scenario-service:StartSubscenario")


def is_blueprint(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    if isinstance(flow := value.get("flow"), list):
        return not flow or any(isinstance(module, dict) and "module" in module for module in flow)
    subflows = value.get("subflows")
    return any(map(is_blueprint, [*map(value.get, _WRAPPERS), *(subflows if isinstance(subflows, list) else ())]))


def convert(source: Source, new_draft: Callable[[], Draft]) -> tuple[Step, Draft]:
    """Which variables are read where their steps are out of sight is known only after a first conversion."""
    workflow, variables = _convert(source, new_draft(), ())
    if variables.out_of_sight:
        workflow, variables = _convert(source, new_draft(), variables.out_of_sight)
    return workflow, variables.draft


def _convert(file: Source, draft: Draft, stored: Collection[str]) -> tuple[Step, Variables]:
    source = file = Source(file.value, file.file, file.document)
    while wrapper := next((key for key in _WRAPPERS if is_blueprint(source.value.get(key))), None):
        file, source = source, source.child(wrapper)
    flow, *others = [source.children("flow")] if "flow" in source.value else _subflows(source)
    metadata = source.child("metadata")
    gives_output = any(module.text("module") == "scenario-service:ReturnData" for module in every_module(flow))
    flows = Flows(draft, Variables(draft, stored), gives_output)
    start = flow[0] if flow and flow[0].text("module") in _STARTS else None
    is_hook = start is not None and start.text("module") == _WEBHOOK
    opening: list[Step] = []
    if start:
        draft.names[start.text("id")] = _received(opening, draft) if is_hook else reader(Code("input"))
        _leave_out(route_of(start), "it handles errors of the trigger, which has none once a run has begun", draft)
    steps = flows.steps(flow[1:] if start else flow)
    steps = [*draft.preamble, *opening, *steps]
    triggers = _triggers(start, file.child("scheduling"), flows)
    for unconnected in (*others, *metadata.child("designer").rows("orphans")):
        _leave_out(unconnected, "it is not connected to the scenario, and never ran", draft)
    if metadata.get("notes"):
        draft.dropped("the notes on the canvas")
    about = {key: source.text(key) for key in ("name", "description")}
    # Make runs the scenario once for each item of a list, so one must not be taken for a single bundle.
    schema = _input(source.child("io")) | ({"not": {"type": "array"}} if is_hook else {})
    workflow = filled({**about, "triggers": triggers, "input": schema})
    workflow |= _settings(metadata.child("scenario"), draft) | {"steps": steps}
    if flows.returns:
        workflow["output"] = first_set(map(Code, flows.returns))
    draft.drop_rest(source)
    return workflow, flows.variables


def _received(steps: list[Step], draft: Draft) -> Reader:
    """A webhook's bundle is its body and its query together. A step joins them if the bundle is read."""

    def read(keys: Sequence[Key]) -> Code:
        if not steps:
            body = Code("input").passes("mapping").choose(Code("input"), {"value": Code("input")})
            query = Code("request.query").pipe("default", {})
            steps.append({"id": draft.new_id("received"), "set": body.pipe("combine", query)})
        return Code(steps[0]["id"]).at(*keys)

    return read


def _subflows(source: Source) -> list[list[Source]]:
    """Modules copied from the editor."""
    return [each.children("flow") for each in source.children("subflows")]


def _leave_out(flow: list[Source], why: str, draft: Draft) -> None:
    for module in every_module(flow):
        with draft.converting(title(module)):
            draft.account(module, "nothing")
            draft.dropped(why)


def _triggers(start: Source | None, scheduling: Source, flows: Flows) -> list[Step]:
    draft = flows.draft
    if start:
        with draft.converting(title(start)):
            if start.text("module") != _WEBHOOK:
                draft.account(start, "the run's input")
                return []
            path = draft.webhook_path()
            draft.account(start, "the `webhook` trigger")
        return [{"webhook": {"path": path, "methods": _METHODS} | ({"wait": True} if flows.responds else {})}]
    if scheduling.text("type") == "indefinitely" and (interval := scheduling.whole("interval")):
        draft.note_schedule()
        draft.drop_rest(scheduling)
        return [{"schedule": {"every": f"{interval}s"}}]
    draft.dropped("when the scenario runs; add a `schedule` or `webhook` trigger")
    return []


def _input(io: Source) -> Step:
    fields = io.children("input_spec")
    required = {each.text("name"): None for each in fields if each.flag("required")}
    properties = {each.text("name"): filled({"description": each.text("help", "label")}) for each in fields}
    return filled({"required": list(required), "properties": properties})


def _settings(scenario: Source, draft: Draft) -> Step:
    settings: Step = {"on_failure": "rollback"}
    if not scenario.flag("autoCommit", True):
        settings["auto_commit"] = False
    settings |= {key: True for key in ("sequential", "confidential") if scenario.flag(key)}
    if most := scenario.whole("maxErrors"):
        settings["pause_after_failures"] = most
    if scenario.flag("dlq"):
        again = {"errors": _PASSING, "then": "break", "redrive": {"attempts": 8, "delay": "1m", "backoff": 2}}
        settings["on_error"] = [again, {"then": "break"}]
    if (scenario.whole("roundtrips") or 1) > 1:
        draft.dropped("`roundtrips`: a run is one cycle")
    scenario.get("autoCommitTriggerLast")
    draft.drop_rest(scenario)
    return settings
