"""The preview and the redrive of a run with very many items."""

import asyncio

import pytest
from support.lab import Crashed

from mendflow import Refused
from mendflow.engine.redrive import drafts, plan
from mendflow.engine.transaction import DRAFT_TIMER
from mendflow.store.queries import journal

ITEMS = {"items": list(range(30)), "inner": [1, 2, 3]}
SEND = "{action: x:send, with: {n: '{{ item }}'}, undo: [{action: x:unsend}]}"
LOOP_AND_LAST = f"[{{for_each: '{{{{ input.items }}}}', steps: [{SEND}]}}, {{action: x:last}}]"
WORKFLOWS = {
    "after the loop": LOOP_AND_LAST,
    "undone": f"{{on_failure: rollback, steps: {LOOP_AND_LAST}}}",
    "mixed": f"""
- for_each: '{{{{ input.items }}}}'
  steps:
    - {{action: x:odd, when: '{{{{ item % 2 }}}}', on_error: ignore}}
    - {{for_each: '{{{{ input.inner }}}}', steps: [{SEND}]}}
    - {{action: x:late, finalize: [{{action: x:tidy}}]}}
""",
    "a child": "[{call: child, with: {items: '{{ input.items }}'}}]",
}
SCRIPT = {"last": ["Boom", "ok"], "late[22]": "Boom", "odd[7]": "Boom"}
OPTIONS = [
    {},
    {"start_from": "send"},
    {"start_from": "send[11]"},
    {"start_from": "send[11][1]"},
    {"input": {"items": [*range(5), 99, *range(6, 30)]}},
    {"input": {"items": [*range(25), 99, *range(26, 30)]}},
    {"input": {"items": [*range(25), 99, *range(26, 30)]}, "start_from": "send[20]"},
]


async def previews(engine):
    (incident,), found = await engine.incidents(), []
    for options in OPTIONS:
        try:
            preview = await engine.preview(incident.id, **options)
            found.append([sorted(preview[part]) for part in ("kept", "run", "repeated", "in_doubt", "notes")])
        except Refused as refusal:
            found.append(str(refusal))
    return found


@pytest.mark.parametrize("name", WORKFLOWS)
def test_the_preview_says_what_planning_every_item_would(make, monkeypatch, name):
    text = WORKFLOWS[name]
    lab = make(f"steps:{text}" if text[0] == "\n" else text, SCRIPT, child=WORKFLOWS["after the loop"])
    assert lab.run(input=ITEMS).status == "failed"
    whole = lab.within(previews)
    assert len(whole[0][0] + whole[0][2]) >= 30
    monkeypatch.setattr(journal, "LONG", 5)
    assert lab.within(previews) == whole


@pytest.fixture
def long_run(make, monkeypatch):
    monkeypatch.setattr(journal, "LONG", 20)
    lab = make(WORKFLOWS["after the loop"], SCRIPT)
    lab.run(input=ITEMS)
    return lab


def test_the_preview_plans_one_of_the_items_that_are_alike(long_run, monkeypatch):
    planned, carry_over = [], plan.Planner._carry_over
    monkeypatch.setattr(plan.Planner, "_carry_over", lambda *given: (planned.append(given[1]), carry_over(*given)))
    assert long_run.preview().kept == [f"send[{index}]" for index in range(30)]
    assert len(planned) <= 4


def left_over(lab):
    """Records that belong to no run, and the timers that would remove them."""
    queries = (
        ("SELECT count(*) FROM journal WHERE run NOT IN (SELECT id FROM runs)", ()),
        ("SELECT count(*) FROM timers WHERE kind = ?", (DRAFT_TIMER,)),
    )
    return lab.within(lambda engine: engine.core.store.read(lambda db: [db.row(*each)[0] for each in queries]))


def test_a_long_journal_is_copied_in_short_transactions(long_run, monkeypatch):
    sizes, write = [], journal.write
    monkeypatch.setattr(
        journal,
        "write",
        lambda db, changes: (
            sizes.extend(len(each[0]) for each in changes if {row[4] for row in each[0]} >= {"owed"}),
            write(db, changes),
        ),
    )
    run = long_run.redrive()
    assert (run.status, long_run.calls) == ("completed", ["last"])
    assert len(sizes) > 3
    assert max(sizes) <= 20
    assert left_over(long_run) == [0, 0]


def test_what_a_crash_leaves_of_the_copy_is_removed(long_run, monkeypatch):
    monkeypatch.setattr(drafts, "adopt", lambda *_: long_run._process.die())
    with pytest.raises(Crashed):
        long_run.redrive()
    monkeypatch.undo()
    assert all(left_over(long_run))
    assert long_run.redrive().status == "completed"
    long_run.now += 3700
    long_run.drain()
    assert left_over(long_run) == [0, 0]
    assert len(long_run.show(long_run.ask("runs")[0]).steps) == 32


def test_of_two_redrives_at_once_one_is_refused_and_leaves_nothing(long_run):
    async def twice(engine):
        (incident,) = await engine.incidents()
        return await asyncio.gather(*(engine.redrive(incident.id) for _ in "ab"), return_exceptions=True)

    assert sorted(type(each).__name__ for each in long_run.within(twice)) == ["Refused", "Run"]
    assert left_over(long_run) == [0, 0]
