"""Labels, and finding runs and incidents by label or by text."""

import asyncio

import pytest
from engine.support import step

from mendflow import Refused
from mendflow.engine.views import finding

LABELS = 'labels: {order: "{{ input.id }}", customer: "{{ input.who }}", shop: main}\n'
PLAIN = LABELS + "steps: [{set: 1}]"
FAILING = LABELS + f"steps: [{step('charge', more='retry: 1')}]"
ALERT = 'triggers: [{error: {}}]\nlabels: {order: "{{ input.labels.order }}"}\nsteps: [{set: "{{ input.labels }}"}]'


def ids(found):
    return [each.id for each in found]


async def test_labels_are_text_and_one_that_cannot_be_computed_is_left_out(shop):
    shop.write(main=PLAIN, caller="steps: [{call: main, with: {id: child}}]")
    async with shop.engine() as engine:
        assert (await engine.run("main", {"id": 12, "who": "ann"})).labels == {
            "order": "12",
            "customer": "ann",
            "shop": "main",
        }
        for unfit in ({}, {"id": None}, {"id": ""}, {"id": "x" * 501}, []):
            assert (await engine.start("main", unfit, detach=True)).labels == {"shop": "main"}
        caller = await engine.run("caller")
        assert [run.parent for run in await engine.runs(labels={"order": "child"})] == [caller.id]
        assert len(await engine.runs(labels={"order": 12})) == 1
        with pytest.raises(Refused, match="needs a name and a value"):
            await engine.runs(labels={"order": None})


async def test_labels_combine_with_each_other_with_filters_and_with_pages(shop):
    shop.write(main=PLAIN, other=FAILING)
    shop.broken.add("charge")
    async with shop.engine() as engine:
        made = [await engine.run(["main", "other"][n % 2], {"id": n, "who": f"c{n % 3}"}) for n in range(24)]
        newest, every = made[::-1], {"shop": "main"}
        assert ids(await engine.runs(labels=every)) == ids(newest)
        assert ids(await engine.runs(labels=every | {"customer": "c1"}, status="failed")) == ids(made[1::6][::-1])
        assert ids(await engine.runs(labels=every, workflow="main", limit=2, before=made[9].id)) == ids(made[8:5:-2])
        since, until = (made[n].started_at.timestamp() - 1e-5 for n in (2, 22))
        assert ids(await engine.runs(labels=every, since=since, until=until)) == ids(made[21:1:-1])
        assert await engine.runs(labels={"order": "1", "customer": "c2"}) == []
        first, second, third, _ = await engine.incidents(labels=every | {"customer": "c1"})
        await engine.dismiss(second.id)
        assert ids(await engine.incidents(labels={"customer": "c1"}, after=first.id, limit=1)) == [third.id]
        assert ids(await engine.incidents(labels={"customer": "c1"}, state="dismissed")) == [second.id]
        assert len(await engine.incidents(labels={"customer": "c1"}, all=True)) == 4


async def test_labels_reach_incidents_handlers_and_channels_and_a_redrive_keeps_them(shop, inbox):
    notify = f"notifications: [{{events: [JOB_FAILED], webhook: {{url: '{inbox.url}'}}}}]"
    shop.write(f"error_workflow: alert\n{notify}", main=FAILING, alert=ALERT)
    shop.broken.add("charge")
    async with shop.engine() as engine:
        failed = await engine.run("main", {"id": "A1"})
        await engine.idle()
        labels = {"order": "A1", "shop": "main"}
        (incident,) = await engine.incidents(labels={"order": "A1"})
        (handler,) = await engine.runs(labels={"order": "A1"}, workflow="alert")
        assert incident.labels == handler.output == labels
        assert b'"labels":{"order":"A1","shop":"main"}' in inbox[0][2]
        shop.broken.clear()
        again = await engine.redrive(incident.id, input={"id": "B2", "who": "ann"})
        assert again.labels == labels | {"customer": "ann"}
        assert ids(await engine.runs(labels={"order": "A1"}, workflow="main")) == [again.id, failed.id]


async def test_work_that_a_child_parked_has_the_labels_of_both_runs(local):
    child = f"labels: {{part: p}}\nsteps: [{step('fail', more='retry: 1, on_error: break')}]"
    local.write(main=LABELS + "steps: [{call: child}]", child=child)
    async with local.engine() as engine:
        await engine.run("main", {"id": "A1"})
        (incident,) = await engine.incidents(labels={"order": "A1"})
        assert incident.labels == {"order": "A1", "shop": "main", "part": "p"}


async def test_search_finds_each_match_once_among_many_batches(shop, monkeypatch):
    monkeypatch.setattr(finding, "_RUNS_PER_READ", 40)
    shop.write(
        main="steps: [{fail: Odd one, when: input.n % 7 == 3, continue_on_error: true}]", other="steps: [set: 1]"
    )
    async with shop.engine() as engine:
        runs = await asyncio.gather(
            *(engine.run("other" if n % 3 else "main", {"n": n, "tag": f"t{n % 17}."}) for n in range(90))
        )
        newest = await engine.runs()
        for n in range(17):
            assert ids(await engine.runs(search=f"T{n}.")) == [run.id for run in newest if run.input["tag"] == f"t{n}."]
        assert set(ids(await engine.runs(search="odd one"))) == {run.id for run in runs if run.errors} != set()


async def test_search_finds_text_wherever_it_is_and_in_any_case(shop, monkeypatch):
    monkeypatch.setattr(finding, "_RUNS_PER_READ", 2)
    shop.write(
        main="labels: {loud: '{{ input.id }}-x'}\nsteps: [{set: only in the output}]",
        failing="steps: [{fail: The card was declined}]",
        parked="steps: [{fail: Out of stock, on_error: break}]",
    )
    async with shop.engine() as engine:
        quoted = await engine.run("main", {"id": "A1", "note": 'Große "Tür"', "total": 1299})
        large = await engine.run("main", {"text": "x" * 9000 + "needle"}, key="Invoice-77")
        failed, parked = await engine.run("failing"), await engine.run("parked")
        for text, expected in {
            'GROSSE "TÜR': [quoted],
            "1299": [quoted],
            "a1-X": [quoted],
            "Loud=a1": [quoted],
            "id=A1": [],  # only a label is found in this form
            " NEEDLE ": [large],
            "invoice-77": [large],
            "card was": [failed],
            "of stock": [parked],
            f"…{failed.id[-8:]}": [failed],
            "e": [parked, failed, large, quoted],
            "only in the output": [],
            "retryable": [],  # a field of every stored error
            "%": [],
        }.items():
            assert ids(await engine.runs(search=text)) == ids(expected), text
        assert ids(await engine.runs(search="e", limit=2, before=parked.id)) == ids([failed, large])
        assert ids(await engine.runs(search="e", status="failed")) == [failed.id]
        assert ids(await engine.runs(search="tür", labels={"loud": "A1-x"})) == [quoted.id]
        assert await engine.runs(search="needle", labels={"loud": "A1-x"}) == []
        (shown,) = await engine.omitting_over(0).runs(search="needle")
        assert "$omitted" in shown.input["text"]


async def test_nothing_matches_what_a_viewer_may_not_see(local):
    local.write(main=FAILING, hidden=f"confidential: true\n{LABELS}steps: [{{fail: no bed for ann}}]", later=FAILING)
    local.broken.add("charge")
    async with local.engine() as engine:
        await engine.operations.set_secret("EARLY", "early-s3cret-value")
        hidden = await engine.run("hidden", {"id": "H7", "who": "ann"}, key="key-of-ann")
        early = await engine.run("main", {"id": "early-s3cret-value", "who": "bob"}, key="late-s3cret-value")
        late = await engine.run("main", {"id": "late-s3cret-value", "headers": {"authorization": "Bearer t0ken"}})
        await engine.run("later", {"id": "L9"})
        await engine.operations.set_secret("LATE", "late-s3cret-value")
        local.write(later=f"confidential: true\n{FAILING}")
        await engine.reload()

        assert hidden.labels == hidden.incidents[0].labels == {}
        for run in (await engine.show(early.id), await engine.show(late.id)):
            assert run.labels["order"] == run.incidents[0].labels["order"] == "***"
        for order in ("H7", "L9", "early-s3cret-value", "late-s3cret-value"):
            assert await engine.runs(labels={"order": order}) == await engine.incidents(labels={"order": order}) == []
        for text in ("H7", "L9", "ann", "no bed", "s3cret", "t0ken"):
            assert await engine.runs(search=text) == [], text
        assert ids(await engine.runs(labels={"customer": "bob"})) == ids(await engine.runs(search="bob")) == [early.id]
        assert ids(await engine.runs(search=hidden.id[-8:])) == [hidden.id]
    stored = b"".join(each.read_bytes() for each in (local.folder / ".mendflow").glob("*.db*") if each.is_file())
    assert b"late-s3cret" in stored
    assert b"early-s3cret" not in stored
    assert b'"H7"' not in stored


async def test_retention_removes_the_labels_with_their_runs_and_incidents(shop):
    shop.write("limits: {retention: 1d}", main=FAILING)
    shop.broken.add("charge")
    async with shop.engine() as engine:
        await engine.dismiss((await engine.run("main", {"id": "A1"})).incidents[0].id)
        query = "SELECT (SELECT count(*) FROM run_labels), (SELECT count(*) FROM incident_labels)"
        assert await engine.core.store.read(lambda db: tuple(db.row(query))) == (2, 2)
        now = engine.core.now
        engine.core.now = lambda: now() + 2 * 86_400
        await engine.operations.prune()
        assert await engine.core.store.read(lambda db: tuple(db.row(query))) == (0, 0)


async def test_a_debounced_run_has_the_labels_of_its_latest_input_and_is_found_by_each_key(shop):
    shop.write(main="debounce: {key: 'shop-{{ input.who }}', period: 1h}\n" + PLAIN)
    async with shop.engine() as engine:
        run = await engine.start("main", {"id": "A1", "who": "ann"}, key="first")
        assert (await engine.start("main", {"id": "A2", "who": "ann"}, key="second")).labels["order"] == "A2"
        assert await engine.runs(labels={"order": "A1"}) == []
        assert ids(await engine.runs(labels={"order": "A2"})) == [run.id]
        for key in ("first", "second", "shop-ann"):
            assert ids(await engine.runs(search=key)) == [run.id]


@pytest.mark.parametrize(
    ("read", "input"),
    [
        ("headers['X-Api-Key']", {"headers": {"X-Api-Key": "live-55aa77"}}),
        ("auth.password", {"auth": {"password": "live-55aa77"}}),
        ("token['$secret']", {"token": {"$secret": "live-55aa77"}}),
    ],
)
async def test_a_label_or_a_key_shows_no_credential_that_the_input_masks(shop, read, input):
    value = f'"{{{{ input.{read} }}}}"'
    keys = f"sequential: {{key: {value}}}\ndebounce: {{key: {value}, period: 0.01}}\n"
    shop.write(main=f"{keys}labels: {{who: {value}, plain: \"{{{{ input['id'] }}}}\"}}\nsteps: [{{set: 1}}]")
    async with shop.engine() as engine:
        run = await engine.show((await engine.run("main", input | {"id": 7})).id)
        assert (run.labels, run.concurrency_key, run.debounce_key) == ({"who": "***", "plain": "7"}, "***", "***")
        assert await engine.runs(search="55aa") == []
