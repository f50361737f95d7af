"""Compiles a valid document into the tree. It checks nothing: `model` and `checks` do that."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mendflow.base.errors import Failed, Failure
from mendflow.base.values import Json, encode
from mendflow.definition import tree
from mendflow.definition.builtins import BUILTINS, FUNCTION, Traits, always, never
from mendflow.definition.companions import Taken
from mendflow.definition.cron import cron
from mendflow.definition.documents import Pointer
from mendflow.definition.environment import apply
from mendflow.definition.expressions.runtime import as_text
from mendflow.definition.expressions.template import Condition, Style, Value
from mendflow.definition.origins import written_origins
from mendflow.definition.settings import Settings, converted
from mendflow.definition.units import duration, percentage

STEP_KINDS = (
    "action",
    "set",
    "if",
    "group",
    "try",
    "router",
    "for_each",
    "parallel",
    "repeat",
    "call",
    "sleep",
    "wait_for",
    "fail",
    "exit",
)
INCIDENT_KINDS = ("failed", "incomplete", "missed", "overdue", "stuck", "recovered")

_PLAIN_KEYS = (
    "timeout",
    "expect_success_every",
    "on_failure",
    "error_workflow",
    "auto_commit",
    "enabled",
    "concurrency",
    "sequential",
    "pause_after_failures",
    "confidential",
)


def workflow_source(id: str, document: Json, settings: Settings | None = None) -> Json:
    settings = settings or Settings()
    project = {"defaults": dict(settings.defaults), "vars": dict(settings.written_vars), "hosts": list(settings.hosts)}
    if used := settings.environment.used:  # a run's version then says which variables it cannot do without
        project["environment"] = list(used)
    return {"id": id, "document": document, **project}


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def compile_workflow(source: Json) -> tree.Workflow:
    document, encoded = source["document"], encode(source)
    triggers = document.get("triggers", ())
    compiler = _Compiler(source["defaults"] | document.get("defaults", {}))
    style = Style(compiler.ids, lenient=any("error" in trigger for trigger in triggers))
    trigger_ids = tuple(trigger["id"] for trigger in triggers if "id" in trigger)
    compiler.ids.update(trigger_ids)

    def of_kind(kind: str, make: Callable[[Json, Pointer], Any]) -> tuple[Any, ...]:
        return tuple(make(each[kind], ("triggers", at, kind)) for at, each in enumerate(triggers) if kind in each)

    workflow = tree.Workflow(
        id=source["id"],
        version=fingerprint(encoded),
        source=source,
        name=document.get("name", source["id"]),
        body=document.get("body"),
        vars=apply(source["vars"]).vars if source["vars"] else {},
        trigger_ids=trigger_ids,
        error_trigger=next(iter(of_kind("error", _error_trigger)), None),
        webhooks=of_kind("webhook", lambda written, at: _webhook(written, at, Style(compiler.ids))),
        schedules=of_kind("schedule", _schedule),
        nexus_triggers=of_kind("nexus", _nexus),
        input_schema=document.get("input"),
        labels=tuple(
            (name, Value(written, Style(compiler.ids), ("labels", name)))
            for name, written in document.get("labels", {}).items()
        ),
        steps=compiler.steps(document, "steps", (), style),
        on_error=compiler.handlers(document, (), style),
        finalize=compiler.steps(document, "finalize", (), style),
        output=_value(document, "output", (), style),
        origins=written_origins(source if b"://" in encoded else None, source["hosts"]),
        key_limit=_key_limit(document, Style(compiler.ids)),
        debounce=_debounce(document.get("debounce"), Style(compiler.ids)),
        **converted(
            {key: document[key] for key in _PLAIN_KEYS if key in document and not isinstance(document[key], dict)},
            timeout=duration,
            expect_success_every=duration,
        ),
    )
    compiler.finish(b"secrets" in encoded)
    if (trigger := workflow.error_trigger) is not None and not trigger.kinds:
        workflow.error_trigger = replace(trigger, kinds=_default_kinds(workflow))
    return workflow


def compile_step(workflow: tree.Workflow, written: Json) -> tree.Step:
    """One step by itself, as if it stood in that workflow."""
    compiler = _Compiler(workflow.source["defaults"] | workflow.source["document"].get("defaults", {}))
    return compiler.step(written, (), Style(lenient=workflow.error_trigger is not None))


class _Compiler:
    def __init__(self, defaults: Json) -> None:
        self.defaults = defaults
        self.ids: set[str] = set()  # complete before any template is first used
        self.made: list[tree.Step] = []
        self.in_verify = False
        self.policies: dict[bytes, tuple[tree.Retry, tree.Timeouts]] = {}

    def finish(self, mentions_secrets: bool) -> None:
        """What has to wait until every written id is known."""
        counts: Counter[str] = Counter()
        for step in self.made:
            while not step.id:
                counts[step.kind] += 1
                if (id := f"{step.kind}_{counts[step.kind]}") not in self.ids:
                    step.id, step.numbered = id, True
                    self.ids.add(id)
        for step in self.made if mentions_secrets else ():
            if isinstance(step, tree.Action) and isinstance(step.params, Value):
                step.shown_params = _without_secrets(step.params)
            elif isinstance(step, tree.Action) and isinstance(step.params, Taken):
                shown = _without_secrets(step.params.secret)
                step.shown_params = shown and Taken(step.params.source, shown)

    def steps(self, owner: Json, key: str, at: Pointer, style: Style) -> tree.Steps:
        if key not in owner:
            return ()
        return tuple([self.step(written, (*at, key, index), style) for index, written in enumerate(owner[key])])

    def step(self, written: Json, at: Pointer, style: Style) -> tree.Step:
        written = {"action": written} if isinstance(written, str) else written
        kind = next(kind for kind in STEP_KINDS if kind in written)
        place = len(self.made)
        self.made.append(_PENDING)  # numbers follow the order written, outer steps first
        step = self.made[place] = self.of_kind(kind, written, at, style)
        step.id = written.get("id") or step.id
        step.name = written.get("name")
        step.when = _condition(written, "when", at, style)
        step.on_error = self.handlers(written, at, style)
        step.continue_on_error = written.get("continue_on_error", False)
        step.finalize = self.steps(written, "finalize", at, style)
        step.pointer = at
        self.ids.add(step.id)
        return step

    def of_kind(self, kind: str, written: Json, at: Pointer, style: Style) -> tree.Step:
        def steps(key: str) -> tree.Steps:
            return self.steps(written, key, at, style)

        def value(finish: Callable[[Json], Json] | None = None) -> Value:
            return Value(written[kind], style, (*at, kind), finish)

        match kind:
            case "action":
                return self.action(written, at, style)
            case "call":
                return tree.Call(
                    id="" if is_computed(written[kind]) else _as_id(written[kind]),
                    workflow=value(as_text),
                    params=Value(written.get("with", {}), style, (*at, "with")),
                    wait=written.get("wait", True),
                    retry=_retry(written.get("retry", 1), at, style),
                    timeout=_timeouts(written.get("timeout", {}), None),
                    undo=steps("undo"),
                )
            case "set":
                return tree.Set(id="", value=value())
            case "if":
                condition = Condition(written[kind], Style(style.ids), (*at, kind))
                return tree.If(id="", condition=condition, then=steps("then"), otherwise=steps("else"))
            case "group":
                return tree.Group(id="", steps=steps(kind))
            case "parallel":
                return tree.Parallel(id="", steps=steps(kind))
            case "try":
                catch_when = _condition(written, "catch_when", at, style, lenient=True)
                return tree.Try(id="", steps=steps(kind), catch=steps("catch"), catch_when=catch_when)
            case "router":
                routes = (self.route(route, (*at, kind, index), style) for index, route in enumerate(written[kind]))
                return tree.Router(id="", routes=tuple(routes))
            case "for_each":
                return tree.ForEach(
                    id="",
                    items=value(),
                    steps=steps("steps"),
                    alias=written.get("as"),
                    concurrency=written.get("concurrency", 1),
                    max_errors=_max_errors(written["max_errors"]) if "max_errors" in written else None,
                )
            case "repeat":
                until = _condition(written, "until", at, style)
                return tree.Repeat(id="", steps=steps(kind), until=until, max=written.get("max", 10_000))
            case "sleep":
                return tree.Sleep(id="", seconds=value(_seconds))
            case "wait_for":
                timeout = _value(written, "timeout", at, style, _seconds)
                remind = self.remind(written["remind"], (*at, "remind"), style) if "remind" in written else None
                return tree.WaitFor(id="", message=value(as_text), steps=steps("steps"), timeout=timeout, remind=remind)
            case "fail":
                return tree.Fail(id="", error=value(_error if isinstance(written[kind], dict) else _error_of_message))
        return tree.Exit(id="", target=written[kind])

    def remind(self, written: Json, at: Pointer, style: Style) -> tree.Remind:
        return tree.Remind(every=duration(written.get("every", 1)), steps=self.steps(written, "steps", at, style))

    def action(self, written: Json, at: Pointer, style: Style) -> tree.Action:
        name = written["action"]
        traits, given = BUILTINS.get(name, FUNCTION), self.defaults | written
        policy = given.get("retry", traits.attempts), given.get("timeout", {}), traits.timeout
        key = encode([policy, at if isinstance(policy[0], dict) and "when" in policy[0] else None])
        if key not in self.policies:
            retry_at = at if "retry" in written else ("defaults",)
            self.policies[key] = _retry(policy[0], retry_at, style), _timeouts(*policy[1:])
        retry, timeout = self.policies[key]
        params = Value(written.get("with", {}), Style(style.ids, style.lenient, escape=traits.escape), (*at, "with"))
        return tree.Action(
            id=_as_id(short_name(name)),
            action=name,
            params=Taken(written["takes"], params) if "takes" in written else params,
            retry=retry,
            timeout=timeout,
            idempotent=self.idempotence(written, traits, style),
            isolate=written.get("isolate", False),
            may_pend=traits.may_pend,
            cost=written.get("cost", 1),
            undo=self.steps(written, "undo", at, style),
            verify=self.verify(written, at, style) if "verify" in written else None,
        )

    def idempotence(self, written: Json, traits: Traits, style: Style) -> Callable[[Json], bool]:
        said = written.get("idempotent", self.in_verify or self.defaults.get("idempotent"))
        if said is None and traits.is_messenger:
            said = style.lenient  # as in a handler or an error workflow, where a repeated alert beats a lost one
        return traits.idempotent if said is None else always if said else never

    def verify(self, action: Json, at: Pointer, style: Style) -> tree.Verify:
        written = action["verify"]
        owner, key, at = (written, "steps", (*at, "verify")) if isinstance(written, dict) else (action, "verify", at)
        outer, self.in_verify = self.in_verify, True
        steps = self.steps(owner, key, at, style)
        self.in_verify = outer
        after = duration(written["after"]) if isinstance(written, dict) and "after" in written else None
        return tree.Verify(steps=steps, after=after, pointer=(*at, key))

    def route(self, written: Json, at: Pointer, style: Style) -> tree.Route:
        when, steps = _condition(written, "when", at, style), self.steps(written, "steps", at, style)
        return tree.Route(steps=steps, when=when, fallback=written.get("fallback", False), pointer=at)

    def handlers(self, owner: Json, at: Pointer, style: Style) -> tuple[tree.Handler, ...]:
        if "on_error" not in owner:
            return ()
        written, at = owner["on_error"], (*at, "on_error")
        if isinstance(written, list):
            return tuple(self.handler(each, (*at, index), style) for index, each in enumerate(written))
        return (self.handler(written, at, style),)

    def handler(self, written: Json, at: Pointer, style: Style) -> tree.Handler:
        written = {"then": written} if isinstance(written, str) else written
        return tree.Handler(
            errors=_types(written["errors"]) if "errors" in written else None,
            when=_condition(written, "when", at, style, lenient=True),
            steps=self.steps(written, "steps", at, Style(style.ids, lenient=True)),
            then=written.get("then", "ignore"),
            output=_value(written, "output", at, style),
            redrive=tree.Backoff(**_backoff(written["redrive"])) if "redrive" in written else None,
            pointer=at,
        )


_PENDING = tree.Step(id="")


def is_computed(text: Json) -> bool:
    return isinstance(text, str) and ("{{" in text or "${" in text)


def short_name(action: str) -> str:
    """What a step with no `id` is named after: `shop.billing:Cards.charge` gives `charge`."""
    return action.rpartition(":")[2].rpartition(".")[2]


def _without_secrets(params: Value) -> Value | None:
    if b"secrets" in encode(params.source) and "secrets" in params.names:  # the first test spares parsing
        return Value(params.source, replace(params.style, hide_secrets=True), params.pointer)
    return None


def _as_id(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else re.sub(r"[^\w-]|^(?![A-Za-z_])(?=[\w-])", "_", name)


def _value(
    owner: Json, key: str, at: Pointer, style: Style, finish: Callable[[Json], Json] | None = None
) -> Value | None:
    return Value(owner[key], style, (*at, key), finish) if key in owner else None


def _condition(owner: Json, key: str, at: Pointer, style: Style, lenient: bool = False) -> Condition | None:
    return Condition(owner[key], Style(style.ids, lenient), (*at, key)) if key in owner else None


def _types(written: Json) -> frozenset[str]:
    return frozenset([written] if isinstance(written, str) else written)


def _backoff(written: Json) -> dict[str, Any]:
    written = written if isinstance(written, dict) else {"attempts": written}
    delay = duration(written.get("delay", 1))
    numbers = {key: written[key] for key in ("attempts", "backoff", "jitter") if key in written}
    max_delay = duration(written["max_delay"]) if "max_delay" in written else 100 * delay
    return numbers | {"delay": delay, "max_delay": max_delay}


def _retry(written: Json, at: Pointer, style: Style) -> tree.Retry:
    filters = written if isinstance(written, dict) else {}
    return tree.Retry(
        **_backoff(written),
        errors=_types(filters["errors"]) if "errors" in filters else None,
        excepted=_types(filters.get("except", ())),
        when=_condition(filters, "when", (*at, "retry"), style, lenient=True),
    )


def _timeouts(written: Json, attempt: float | None) -> tree.Timeouts:
    written = written if isinstance(written, dict) else {"attempt": written}
    limits = {key: None if limit == "none" else duration(limit) for key, limit in written.items()}
    return tree.Timeouts(**{"attempt": attempt, **limits})


def _max_errors(written: Json) -> Callable[[int], float]:
    if isinstance(written, str):
        share = percentage(written)
        return lambda items: items * share / 100
    return lambda _: float(written)


def _seconds(value: Json) -> float:
    try:
        return duration(value)
    except ValueError as error:
        raise Failed(Failure("DataError", str(error))) from None


def _error(given: Json) -> Json:
    type = as_text(given.get("type") or "WorkflowError")
    return {"type": type, "message": as_text(given.get("message", type)), "details": given.get("details")}


def _error_of_message(message: Json) -> Json:
    return _error({"message": message})


def _error_trigger(written: Json, at: Pointer) -> tree.ErrorTrigger:
    def throttle(given: Json) -> tree.Throttle:
        return tree.Throttle(**converted(given if isinstance(given, dict) else {"every": given}, every=duration))

    fields = converted(
        written or {},
        watch=lambda watch: "all" if watch in ("all", []) else (watch,) if isinstance(watch, str) else tuple(watch),
        kinds=lambda kinds: _types(INCIDENT_KINDS if kinds == "all" else kinds),
        throttle=throttle,
    )
    return tree.ErrorTrigger(**fields, pointer=at)


def _default_kinds(handler: tree.Workflow) -> frozenset[str]:
    """An error workflow that starts other work may be a remedy, which is written for failed runs only."""
    for step in handler.every_step():
        if isinstance(step, tree.Call) or (isinstance(step, tree.Action) and step.action == "redrive"):
            return frozenset({"failed"})
    return frozenset({"failed", "missed", "overdue", "stuck"})


def _auth(written: Json) -> dict[str, Any]:
    auth, secret = written.get("auth", "bearer"), None
    if isinstance(auth, dict):
        ((scheme, options),) = auth.items()
        auth, secret = scheme, options["secret"]
    return {"auth": auth, "secret": secret}


def _proof(auth: Json) -> dict[str, Any]:
    if not isinstance(auth, dict):
        return {}
    ((scheme, options),) = auth.items()
    plain = {key: value for key, value in options.items() if key != "secret"}
    signing = (options.get("style") or tree.PlainHmac(**plain)) if scheme == "hmac" else None
    return {"header": options.get("header"), "signing": signing}


def _nexus(written: Json, at: Pointer) -> tree.NexusTrigger:
    return tree.NexusTrigger(operation=written["operation"], **_auth(written), pointer=at)


def _key(written: Json, at: Pointer, style: Style) -> Value:
    return Value(written["key"], style, (*at, "key"), _key_as_text)


def _key_as_text(key: Json) -> str | None:
    try:
        return None if key is None else as_text(key)
    except ValueError as error:
        raise Failed(Failure("ExpressionError", f"The key cannot be used: {error}")) from None


def _key_limit(document: Json, style: Style) -> tree.KeyLimit | None:
    for name in ("sequential", "concurrency"):
        if isinstance(written := document.get(name), dict):
            return tree.KeyLimit(_key(written, (name,), style), written.get("limit", 1), name == "sequential")
    return None


def _debounce(written: Json, style: Style) -> tree.Debounce | None:
    if written is None:
        return None
    longest = duration(written["max"]) if "max" in written else None
    return tree.Debounce(_key(written, ("debounce",), style), duration(written["period"]), longest)


def _webhook(written: Json, at: Pointer, style: Style) -> tree.WebhookTrigger:
    return tree.WebhookTrigger(
        path=written["path"].strip("/"),
        key=_key(written, at, style) if "key" in written else None,
        methods=tuple(written.get("methods") or ["POST"]),
        **_auth(written),
        **_proof(written.get("auth")),
        wait=written.get("wait", False),
        pointer=at,
    )


def _schedule(written: Json, at: Pointer) -> tree.ScheduleTrigger:
    return tree.ScheduleTrigger(
        **converted(written, cron=cron, every=duration, catchup=duration, expect_within=duration), pointer=at
    )
