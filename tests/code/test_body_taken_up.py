"""A redrive in Python that goes on with a settled item, runs a settled call anew, or is stopped on its way."""

import asyncio

import pytest
from support.lab import UNKNOWN, do

from mendflow import Refused
from mendflow.code import each

ONCE = ["Boom", "ok"]
ABOVE = """
async def release(of): await x.release(of=of)
reserve, charge = step(x.reserve, undo=release), step(x.charge, undo=x.refund)
async def item(n): await reserve(); await charge()
"""


def test_the_undo_of_a_call_that_ran_anew_gets_the_output_that_was_given_for_it(lab_of):
    lab = lab_of("await s.a(); await reserve(); await s.b()", {"reserve": [UNKNOWN, "ok"], "b": "Boom"}, ABOVE)
    [incident] = lab.run().incidents
    with pytest.raises(Refused, match="has no output, and its undo reads that"):
        lab.redrive(start_from="a", assume="applied")
    lab.ask("settle", incident.id, "reserve", assume="applied", output="first")
    lab.redrive(start_from="a")
    assert lab.rollback().resolution == "rolled_back"
    assert [call.args["of"] for call in lab.of("release")] == ["reserve", "first"]


@pytest.mark.parametrize("on_error", ["break", "ignore"])
@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_settled_item_goes_on_in_the_redrive_of_a_run_that_failed_later(lab_of, on_error, concurrency):
    body = f"await each([1, 2], item, {concurrency}, {on_error!r}); await s.ship(); await s.mail()"
    lab = lab_of(body, {"reserve[0]": UNKNOWN, "ship": ONCE, "mail": ONCE}, ABOVE)
    [incident] = lab.run().incidents
    lab.ask("settle", incident.id, "reserve[0]", assume="applied", output="held")
    assert (lab.redrive().status, lab.calls) == ("failed", ["charge[0]", "ship", "mail"])
    assert (lab.redrive().status, lab.calls) == ("completed", ["mail"])


def test_so_does_an_item_whose_own_code_was_mended(lab_of):
    above = "async def item(n): await s.a(); 1 / input_of(); await s.b()\ndef input_of(): return %d"
    body = "await each([1], item, on_error='break'); await s.ship()"
    lab = lab_of(body, {"ship": ONCE}, above % 0)
    lab.run()
    file = lab.folder / "workflows" / "main.py"
    file.write_text(file.read_text().replace("return 0", "return 10"))
    assert (lab.redrive().status, lab.calls) == ("completed", ["b[0]", "ship"])


@pytest.mark.parametrize(
    ("loop", "in_flight"),
    [
        ("await each([1, 2], item)", None),
        ("await each([1, 2], item, on_error='break')", "Boom"),
        ("await item(1)", None),
    ],
)
@pytest.mark.parametrize("status", ["cancelled", "failed"])
def test_a_redrive_of_undone_calls_ends_when_it_is_cancelled_or_times_out(lab_of, loop, in_flight, status):
    body = f"try: {loop}; await s.ship()\nexcept asyncio.CancelledError: await s.unlock(); raise"
    script = {"reserve": ["ok", do(in_flight, takes=9)], "ship": ONCE}
    lab = lab_of(body, script, ABOVE, "on_failure='rollback'" + ", timeout=5" * (status == "failed"))
    [incident] = lab.run().incidents

    async def stop(engine):
        run = await engine.redrive(incident.id, wait=False)
        await asyncio.sleep(2)
        if status == "cancelled":
            await engine.cancel(run.id)
        return await engine.wait(run.id)

    assert lab.within(stop).status == status
    assert [label.removesuffix("[0]") for label in lab.calls] == ["reserve", "unlock", *["release"] * (not in_flight)]


def test_the_redrive_of_a_parked_item_looks_at_no_other_item(lab_of, monkeypatch):
    lab = lab_of("await each(range(30), item, 4, 'break', max_errors='10%')", {"charge[7]": ONCE}, ABOVE)
    lab.run()
    seen, digest_of = set(), each.digest_of
    monkeypatch.setattr(each, "digest_of", lambda item: (seen.add(item), digest_of(item))[1])
    assert (lab.redrive().status, lab.calls, seen) == ("completed", ["charge[7]"], {7})


def test_a_parked_item_is_found_in_a_list_that_has_another_order(lab_of):
    above = "async def item(n): await s.send(n=n)"
    lab = lab_of("await each(input['items'], item, 1, 'break')", {"send[0]": ONCE}, above)
    lab.run(input={"items": ["a", "b", "c"]})
    assert lab.redrive(input={"items": ["c", "b", "a"]}).status == "completed"
    assert (lab.calls, lab.args("send[0]")) == (["send[0]"], {"n": "a"})
