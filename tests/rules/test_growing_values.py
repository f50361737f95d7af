"""A transcript that every step takes or returns does not make the store grow with the square of the steps."""

import json

import pytest
from support.lab import do

from mendflow.store.queries import retention

TRANSCRIPT = [{"role": "assistant", "content": f"{turn:04}" * 1000} for turn in range(80)]
LOOP = """
- id: talk
  repeat: [{id: turn, action: x:extend, with: {messages: "{{ previous or [] }}"}}]
  until: turn | length == 80
- {action: x:publish, with: {messages: "{{ talk | last }}"}}
"""


def extend(call):
    return do(returns=TRANSCRIPT[: len(call.args["messages"]) + 1])


def stored(lab):
    """The bytes of this project's records and blobs, in transcripts."""
    own = "IN (SELECT id FROM runs WHERE project = ?)"
    queries = [
        f"SELECT sum(length(data)) FROM journal WHERE run {own}",
        f"SELECT sum(length(data)) FROM blobs WHERE hash IN (SELECT hash FROM blob_uses WHERE run {own})",
    ]

    async def measure(engine):
        core = engine.core
        return await core.store.read(lambda db: sum(db.row(query, (core.project,))[0] for query in queries))

    return lab.within(measure) / len(json.dumps(TRANSCRIPT))


def test_a_loop_stores_what_each_round_added_and_its_redrive_outlasts_it(make):
    lab = make("steps:" + LOOP, {"extend": extend, "publish": ["Boom", "ok"]})
    failed = lab.run()
    assert failed.status == "failed" and stored(lab) < 5
    redriven = lab.redrive()
    assert (redriven.status, lab.calls, lab.args("publish")) == ("completed", ["publish"], {"messages": TRANSCRIPT})
    assert stored(lab) < 6

    lab.within(lambda engine: engine.core.transact(lambda tx: retention.remove_run(tx.db, failed.id)))
    assert lab.show(redriven).steps == redriven.steps


AGENT = """
import mendflow

ask, extend, publish = map(mendflow.step, ("x:ask", "x:extend", "x:publish"))

@mendflow.workflow(confidential=%s)
async def main():
    messages = []
    while len(messages) < 80:
        messages.append(await ask(messages=messages, model="x"))
        messages = await extend(messages=messages)
        if len(messages) == 60:
            await mendflow.sleep("1m")
    await publish(messages=messages)
"""


@pytest.mark.parametrize("confidential", [False, True])
def test_an_agent_stores_what_each_turn_added_through_a_replay_and_a_redrive(make, confidential):
    script = {"ask": lambda call: do(returns=TRANSCRIPT[len(call.args["messages"])]), "extend": extend}
    lab = make(None, script | {"publish": ["Boom", "ok"]})
    (lab.folder / "workflows" / "main.py").write_text(AGENT % confidential)
    assert (lab.start().status, len(lab.calls)) == ("waiting", 60)
    (failed,) = lab.drain(60)
    assert (failed.status, len(lab.calls)) == ("failed", 21) and stored(lab) < 5
    redriven = lab.redrive()
    assert (redriven.status, lab.calls, lab.args("publish")) == ("completed", ["publish"], {"messages": TRANSCRIPT})
    assert stored(lab) < (10 if confidential else 6)  # confidential runs share no piece that each of them cut
