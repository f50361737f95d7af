"""Probing an open circuit breaker at a person's request.

A call that waits is the best probe, as it asks what the workflows need. Only if none waits is the host itself asked.
"""

import asyncio

from mendflow.actions.origins import Origin, origins_in_secrets
from mendflow.api import views
from mendflow.base.context import Context
from mendflow.base.errors import Failed, Refused
from mendflow.base.values import new_id
from mendflow.engine.core import Core
from mendflow.engine.limits import hosts
from mendflow.engine.transaction import Tx
from mendflow.store.queries import breakers

_TIMEOUT = 10
_MOST_WOKEN = 1000  # any others wake at their own time, within a minute


async def probe(core: Core, host: str, actor: str) -> views.Probe:
    """Lets a waiting call through now, or else asks the host and closes the breaker if it answers."""

    def let_a_call_through(tx: Tx) -> str | None:
        if host not in (each.host for each in hosts.report(core, tx.db)):
            raise Refused(f"There is no circuit breaker for {host!r}", code="NOT_FOUND")
        if (breaker := breakers.get(tx.db, core.project, host)) is None or breaker.opened_at is None:
            raise Refused(f"The circuit breaker of {host} is closed, so calls go through", code="FAILED_PRECONDITION")
        tx.audit(actor, "probe", host)
        if breaker.is_probing(tx.now):
            return "A call is probing it already"
        if not (waiting := breakers.waiting_runs(tx.db, breaker, _MOST_WOKEN)):
            return None
        breaker.probe_at = tx.now
        breakers.save(tx.db, breaker)
        for run in waiting:
            tx.wake(run)
        return "One of the calls that wait goes through now, and the others follow if it succeeds"

    if answer := await core.transact(let_a_call_through):
        return views.Probe(host, "probing", answer)
    is_back, answer = await _ask(core, f"{_origin(core, host)}/")
    if is_back:
        await core.transact(lambda tx: hosts.close(tx, host, None))
    return views.Probe(host, "closed" if is_back else "open", core.vault.mask_text(answer))


def _origin(core: Core, host: str) -> str:
    """Where a breaker's host listens: as its name or the project spells it, or else over HTTPS."""
    if "://" in host:
        return str(Origin.of(host.removeprefix(hosts.ENDPOINT).partition(" ")[0]))
    written = core.catalog.project.origins if core.catalog.project else frozenset()
    urls = (
        url for url in written | origins_in_secrets(core.vault.current()) if url.startswith(("http://", "https://"))
    )
    named = [url for url in urls if hosts.entry(core.catalog.settings, Origin.of(url).address) == host]
    return max(named, key=lambda url: (url.startswith("https"), url), default=f"https://{host}")


async def _ask(core: Core, url: str) -> tuple[bool, str]:
    """Whether the host is back, and its answer. As with any call, only an answer that is worth a retry says no."""
    context = Context("", "probe", 1, new_id())
    try:
        async with asyncio.timeout(_TIMEOUT):
            reply = await core.actions.toolkit.outbound.send(context, "HEAD", url, {}, follow=())
    except TimeoutError:
        return False, f"HEAD {url} got no answer within {_TIMEOUT}s"
    except Failed as error:
        return False, error.failure.message
    failure = reply.error().failure
    return reply.status == 501 or not failure.retryable, failure.message  # 501: it is up, and knows no HEAD
