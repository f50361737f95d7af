"""Messages to the open runs that have a label, from outside and from the `signal` action."""

import contextlib
import os

import pytest
from support.lab import Crashed, Lab

from mendflow import Refused
from mendflow.engine.runs import signals

KEY = os.environ.get("MENDFLOW_KEY", "a key")  # the labs may share a store, and this folder's fixture unsets it
ORDER = """
labels: {order: "{{ input.id }}", shop: main}
steps: [{wait_for: paid}]"""
PAYMENT = """
labels: {order: "{{ input.id }}"}
steps: [{action: signal, with: {run: "order={{ input.id }}", name: paid, body: 5}}]"""


async def test_a_message_reaches_every_open_run_with_the_labels_and_no_other(shop):
    shop.write(order=ORDER, hidden=f"confidential: true{ORDER}")
    async with shop.engine() as engine:
        ended = await engine.start("order", {"id": "A1"})
        await engine.terminate(ended.id)
        await engine.wait(ended.id)
        first, hidden = await engine.start("order", {"id": "A1"}), await engine.start("hidden", {"id": "A1"})
        other = await engine.start("order", {"id": "A2"})
        told = await engine.signal_all({"shop": "main", "order": "A1"}, "paid", {"sum": 5})
        assert [(run.id, bool(run.labels)) for run in told] == [(first.id, True), (hidden.id, False)]
        assert (await engine.wait(first.id)).output == {"sum": 5}
        assert (await engine.wait(hidden.id)).status == "completed"
        assert [each.subject for each in await engine.audit() if each.action == "message"] == [hidden.id, first.id]
        with pytest.raises(Refused, match="No open run has the label order=A1") as refused:
            await engine.signal_all({"order": "A1"}, "paid")
        assert refused.value.code == "NOT_FOUND"
        with pytest.raises(Refused, match="at least one label"):
            await engine.signal_all({}, "paid")
        assert (await engine.show(other.id)).ended_at is None


async def test_too_many_runs_are_refused_and_none_gets_the_message(local, monkeypatch):
    monkeypatch.setattr(signals, "MOST_RUNS", 2)
    local.write(order=ORDER)
    async with local.engine() as engine:
        for id in "abc":
            await engine.start("order", {"id": id})
        with pytest.raises(Refused, match="More than 2 open runs"):
            await engine.signal_all({"shop": "main"}, "paid")
        assert await engine.audit() == []


async def test_the_action_takes_an_id_or_labels_and_does_not_count_its_own_run(shop):
    direct = "steps: [{action: signal, with: {run: '{{ input.to }}', name: paid}}]"
    shop.write(order=ORDER, payment=PAYMENT, direct=direct)
    async with shop.engine() as engine:
        early = await engine.run("payment", {"id": "A1"})
        assert (early.error.type, early.error.message) == ("DataError", "No other open run has the label order=A1")
        orders = [await engine.start("order", {"id": id}) for id in ("A1", "A2", 3)]
        sent = [
            await engine.redrive(early.incidents[0].id),
            await engine.run("direct", {"to": orders[1].id}),
            await engine.run("direct", {"to": {"order": 3}}),
        ]
        assert [run.output for run in sent] == [{"runs": [run.id]} for run in orders]
        assert [(await engine.wait(run.id)).output for run in orders] == [5, None, None]
        assert "already ended" in (await engine.run("direct", {"to": orders[1].id})).error.message


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("write", [2, 3])
def test_the_action_sends_once_wherever_its_process_dies(tmp_path, monkeypatch, side, write):
    monkeypatch.setenv("MENDFLOW_KEY", KEY)
    lab = Lab(tmp_path, order=ORDER.replace("]", ", x:ship, {wait_for: paid}, x:ship_again]"), payment=PAYMENT)
    order = lab.start("order", {"id": "A1"})
    lab.faults[side, lab.writes + write] = "crash"
    with contextlib.suppress(Crashed):
        lab.run("payment", {"id": "A1"})
    assert not lab.faults
    lab.now += lab.reprieve
    lab.drain(60)
    (payment,) = lab.ask("runs", workflow="payment")
    assert (payment.output, [call.label for call in lab.log]) == ({"runs": [order.id]}, ["ship"])


async def test_a_repeated_key_sends_nothing_more_even_when_the_runs_have_ended(shop):
    shop.write(order=ORDER)
    async with shop.engine() as engine:
        first = await engine.start("order", {"id": "A1"})
        await engine.signal_all({"order": "A1"}, "paid", key="payment-1")
        await engine.wait(first.id)
        later = await engine.start("order", {"id": "A1"})
        assert [run.id for run in await engine.signal_all({"order": "A1"}, "paid", key="payment-1")] == [first.id]
        assert [run.id for run in await engine.signal_all({"order": "A1"}, "paid", key="payment-2")] == [later.id]
