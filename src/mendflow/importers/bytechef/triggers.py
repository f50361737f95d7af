"""ByteChef's triggers."""

from mendflow.definition import model
from mendflow.importers.bytechef import formulas
from mendflow.importers.bytechef.tasks import type_of
from mendflow.importers.code import Code, Unconvertible, code
from mendflow.importers.draft import Draft, Step, filled, reader
from mendflow.importers.source import Source

_INPUT = Code("input")
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")  # Quartz counts them from 1
_INTERVALS = {1: "*/{} * * * *", 2: "0 */{} * * *", 3: "0 0 */{} * *", 4: "0 0 1 */{} *"}


def convert(sources: list[Source], draft: Draft) -> tuple[list[Step], list[Step]]:
    """The triggers, and a placeholder step for each that Mendflow lacks."""
    triggers: list[Step] = []
    steps: list[Step] = []
    for source in sources:
        name, parameters = source.text("name") or "trigger", source.child("parameters")
        with draft.converting(name):
            draft.names[name] = reader(_INPUT)
            try:
                trigger = _trigger(type_of(source), parameters, name, draft, triggers)
            except Unconvertible as reason:
                why = f"the trigger `{source.text('type')}`: {reason}; add a trigger, and have this step give its event"
                placeholder = draft.placeholder(type_of(source), formulas.convert(parameters.value, draft), why)
                steps += [*draft.take_hoisted(), {"id": draft.new_id(name)} | placeholder]
                draft.names[name] = reader(Code(steps[-1]["id"]))
                draft.account_step(source, steps[-1])
                continue
            triggers += [trigger] if trigger else []
            draft.account(source, f"the `{next(iter(trigger))}` trigger" if trigger else "the run's input")
            source.get("label", "description", "metadata")
            draft.drop_rest(source, parameters)
    return triggers, steps


def _trigger(kind: str, parameters: Source, name: str, draft: Draft, earlier: list[Step]) -> Step | None:
    component, _, operation = kind.partition("/")
    if component == "manual" or kind == "workflow/newWorkflowCall":
        return None
    if kind == "workflow/newWorkflowError":
        draft.differs("the file does not say whose failures it handles; name it as an `error_workflow`, or add `watch`")
        return None if {"error": {}} in earlier else {"error": {}}
    if component == "webhook":
        path = draft.webhook_path(f"-{len(earlier) + 1}" if earlier else "")
        fields = {"body": _INPUT, "headers": Code("request.headers"), "parameters": Code("request.query")}
        fields["method"] = Code("request.method").pipe("default", "POST")
        draft.names[name] = reader(code(fields), fields)
        return {
            "webhook": {"path": path, "methods": ["GET", "POST"]}
            | ({"wait": True} if operation == "awaitWorkflowAndRespond" else {})
        }
    if component != "schedule":
        raise Unconvertible("Mendflow has no such trigger")
    trigger = {"schedule": filled({"cron": _cron(operation, parameters), "timezone": parameters.text("timezone")})}
    mistakes: list[str] = []
    model.WORKFLOW.clean({"steps": [], "triggers": [trigger]}, (), lambda _, message: mistakes.append(message))
    if mistakes:
        raise Unconvertible(mistakes[0])
    draft.names[name] = reader(_INPUT, dict.fromkeys(("fireTime", "dateTime"), _INPUT.at("scheduled_at")))
    draft.note_schedule()
    return trigger


def _cron(operation: str, parameters: Source) -> str:
    if operation == "interval":
        return _INTERVALS.get(parameters.whole("timeUnit") or 0, "").format(parameters.whole("interval"))
    if operation == "cron":
        *fields, days = parameters.text("expression").replace("?", "*").split() or [""]
        return " ".join([*fields, _weekdays(days)])
    chosen = parameters.get("dayOfWeek", default="*")
    days = ",".join(map(str, chosen)) if isinstance(chosen, list) else str(chosen)
    minute, hour = (parameters.text(key) or "0" for key in ("minute", "hour"))
    return f"{minute} {hour} {parameters.text('dayOfMonth') or '*'} * {_weekdays(days) or '*'}"


def _weekdays(field: str) -> str:
    """A digit after `/` or `#` is a count, not a day."""
    return "".join(
        _DAYS[int(character) - 1] if character in "1234567" and before not in "/#" else character
        for before, character in zip(" " + field, field, strict=False)
    )
