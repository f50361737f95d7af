"""Looks for what will go wrong later, and says what to do about it. It sends nothing."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from mendflow.actions.builtin import built_in
from mendflow.api.views import Diagnosis, Health
from mendflow.base.errors import Failed, Unavailable
from mendflow.base.values import Json
from mendflow.definition.expressions.template import texts
from mendflow.definition.project import Checked
from mendflow.definition.tree import Action, Workflow
from mendflow.engine.core import Core
from mendflow.engine.limits import hosts
from mendflow.engine.limits.claims import Claims
from mendflow.engine.notifications import channels, other_projects
from mendflow.engine.scheduling import presence
from mendflow.engine.scheduling.schedules import late as late_schedules
from mendflow.store.database import Db, StoreError
from mendflow.store.queries import clocks, incidents, keys, late_alerts, outbox, queues

_LEAST_FREE = 1_000_000_000
_LATE = 60
_MAIL_DEFAULTS = {"url": "SMTP_URL", "from": "SMTP_FROM"}
_SECRET = re.compile(r"\{\{\s*secrets\.(\w+)\s*\}\}")


async def examine(core: Core, health: Health) -> list[Diagnosis]:
    """Runs every check. Each gives its findings, or else one line that says it passed."""
    try:
        found = await _every_check(core, health)
    except StoreError as error:  # the other checks need the store, and this is when a person most needs an answer
        found = _store(core, health.reasons or [str(error)])
    return [msgspec.structs.replace(each, message=core.vault.mask_text(each.message)) for each in found]


async def _every_check(core: Core, health: Health) -> list[Diagnosis]:
    checked = await core.catalog.reload()
    found = [*_key(core, await core.store.read(keys.fingerprints))]
    found += _store(core, [why for why in health.reasons if all(why not in each.message for each in found)])
    found += [*_definitions(checked), *_disk(core), *_secrets(core), *_notifications(core)]
    unkept = await presence.are_unkept(core)
    found += await core.store.read(lambda db: [*_outbox(core, db), *_work(core, db, unkept)], heavy=True)
    if diagnose := getattr(core.dispatcher, "diagnose", None):  # only a dispatcher that relies on a service has checks
        found += await diagnose()
    passed = {
        "definitions": "The project passes `mendflow check`",
        "store": "The store can be read and written",
        "key": "This process has the store's key, or the store needs none yet",
        "secrets": "Every secret that is named has a value",
        "notifications": "No notification is misconfigured or held up",
        "schedules": "No slot is waiting for a server",
        "gates": "No work is held back until somebody acts",
        "incidents": "No incident is open",
    }
    troubled = {each.check for each in found}
    return [*(Diagnosis(check, "ok", text) for check, text in passed.items() if check not in troubled), *found]


def _store(core: Core, reasons: list[str]) -> list[Diagnosis]:
    if (newer := core.store.writer.outdated) is not None:  # any other reason follows from this one
        return [Diagnosis("store", "error", str(newer), "Replace this process with the later release")]
    is_moved = getattr(core.store.database, "read_only_because", None)
    remedy = "Set MENDFLOW_STORE to the copy" if is_moved else "Check the database, its disk and its connections"
    return [Diagnosis("store", "error", why, remedy) for why in reasons]


def _definitions(checked: Checked) -> Iterator[Diagnosis]:
    for error in checked.errors:
        yield Diagnosis("definitions", "error", str(error), "Mend the file; `mendflow check` tells when it passes")
    for warning in checked.warnings:
        yield Diagnosis("definitions", "warning", str(warning), "Change the file as the message says")


def _disk(core: Core) -> Iterator[Diagnosis]:
    path: Path | None = getattr(core.store.database, "path", None)
    if path is None:
        return
    if (free := shutil.disk_usage(path).free) < _LEAST_FREE:
        message = f"Only {free // 10**6:,} MB are free on the store's disk"
        yield Diagnosis("store", "warning", message, "Free some space, or shorten limits.retention")
    if path.stat().st_mode & 0o044 and path.parent.stat().st_mode & 0o011:
        yield Diagnosis("store", "warning", "Other users can read the store", f"Run `chmod 600 {path}*`")


def _key(core: Core, fingerprints: frozenset[bytes]) -> Iterator[Diagnosis]:
    core.vault.expect(fingerprints)
    try:
        if fingerprints:
            core.vault.fingerprint()
    except Unavailable as error:
        remedy = "Supply that key. If it is lost for good, see `mendflow key --help`"
        yield Diagnosis("key", "error", f"Nothing can be run or written: {error}", remedy)
    if len(fingerprints) > 1:
        message = f"An earlier release wrote this store with {len(fingerprints)} keys, and each opens only its own part"
        yield Diagnosis("key", "warning", message, "Keep them all, and run each project with the key that it had")


def _secrets(core: Core) -> Iterator[Diagnosis]:
    if (locked := core.catalog.secrets.locked) is not None:
        yield Diagnosis("secrets", "error", f"No run can go on: {locked}", "Supply that key, or set each secret anew")
    if locked is not None or (project := core.catalog.project) is None:  # a locked secret is not a missing one
        return
    named = {name for _, text in texts(project.source) for name in _SECRET.findall(text)}
    named |= {hook.secret for each in project.workflows.values() for hook in each.webhooks if hook.secret}
    named |= {offer.secret for each in project.workflows.values() for offer in each.nexus_triggers if offer.secret}
    named |= {name for each in project.workflows.values() for name in _mail_defaults(each)}
    for name in sorted(name for name in named if name not in core.vault):
        remedy = f"Run `mendflow secrets set {name}`, or set MENDFLOW_SECRET_{name}"
        yield Diagnosis("secrets", "error", f"The secret {name} has no value", remedy)


def _mail_defaults(workflow: Workflow) -> Iterator[str]:
    """The secrets that its `email` steps read without naming them."""
    for step in workflow.every_step():
        if isinstance(step, Action) and step.action == "email" and isinstance(params := step.params.source, dict):
            yield from (secret for key, secret in _MAIL_DEFAULTS.items() if key not in params)


def _notifications(core: Core) -> Iterator[Diagnosis]:
    settings = core.catalog.settings
    for number, entry in enumerate(settings.notifications, 1):
        for kind, template in entry.channels.items():
            try:
                mistake = _mistake(core, kind, template.render({"vars": settings.vars, "secrets": core.vault}))
            except (Failed, msgspec.ValidationError) as error:
                mistake = str(error)
            if mistake:
                message = f"Notification {number} cannot be sent by {kind}: {mistake}"
                yield Diagnosis("notifications", "error", message, "Set what it lacks, or mend it in mendflow.yaml")
    if settings.notifications and not settings.public_url:
        yield Diagnosis("notifications", "warning", "Messages have no link", "Set `public_url` in mendflow.yaml")


def _mistake(core: Core, kind: str, params: Json) -> str | None:
    if kind == "webhook":
        channels.checked_webhook(params)
        return None
    for key, secret in _MAIL_DEFAULTS.items() if kind == "email" else ():
        if not (params.get(key) or secret in core.vault):
            return f"it needs `{key}`, or the secret {secret}"
    return "; ".join(built_in(kind).names.mistakes(params | {"text": ""}))


def _outbox(core: Core, db: Db) -> Iterator[Diagnosis]:
    if late_alerts.backlogs(db, core.project):
        message = "Incidents opened while a file was broken, and a watcher in it has not been told of them"
        yield Diagnosis("notifications", "warning", message, "Once it is mended, start a server or `mendflow drain`")
    for outbox_message in outbox.heads(db, core.project):
        if (age := core.now() - outbox_message.created_at) > _LATE:
            to_project = outbox_message.channel.startswith(other_projects.CHANNEL)
            target = outbox_message.channel if to_project else outbox_message.kind
            remedy = "Serve both projects together" if to_project else "Run `mendflow drain`, which says why it fails"
            yield Diagnosis("notifications", "warning", f"Messages to {target} have waited for {age:.0f}s", remedy)


def _work(core: Core, db: Db, unkept: bool) -> Iterator[Diagnosis]:
    now = core.now()
    if unkept or (presence.has_schedules(core) and late_schedules(core, db, _LATE)):
        yield Diagnosis("schedules", "warning", "No process is firing the schedules", presence.REMEDY)
    if (ahead := clocks.latest(db, core.project) - now) > _LATE:
        message = f"The store holds times that are {ahead:.0f}s ahead of the clock, and work may wait for them"
        yield Diagnosis("schedules", "error", message, "Set the clock right; a server or `mendflow drain` moves them")
    claims = Claims(core, db, now)
    reasons = (claims.closed_because(queue.workflow, queue.stage) for queue in queues.every(db, core.project, None))
    for reason in dict.fromkeys(filter(None, reasons)):
        what, _, remedy = reason.partition("; ")
        yield Diagnosis("gates", "warning", f"Runs queue, as {what}", remedy or "Raise that limit")
    for breaker in hosts.report(core, db):
        if breaker.state == "open":
            message = f"The circuit breaker of {breaker.host} is open"
            yield Diagnosis("gates", "warning", message, "Look at that service; calls go on when a probe succeeds")
    if count := sum(count for *_, count in incidents.open_counts(db, core.project)):
        yield Diagnosis("incidents", "warning", f"Open incidents: {count:,}", "See `mendflow incidents --groups`")
