import json
import random
import tracemalloc

import pytest
from msgspec import Raw

from mendflow.base.values import encode
from mendflow.engine.runs import unread_input

JSON = {"content-type": "application/json"}
HOOK = "triggers: [{id: order, webhook: {path: in, %s}}]\n"
VALUE = {"id": 7, "rows": [{"name": 'é/\\"'}] * 50_000}


def generated(dice, depth=3):
    def text():
        return "".join(dice.choices('a,"\\/[{é😀\n\x01', k=dice.randrange(5)))

    kind = dice.randrange(5 if depth else 3)
    if kind < 3:
        return [text(), dice.randrange(-99, 99), dice.choice([None, True, 1.5])][kind]
    parts = [generated(dice, depth - 1) for _ in range(dice.randrange(4))]
    return parts if kind == 3 else {text(): part for part in parts}


def test_json_is_normalized_alike_wherever_a_window_ends(monkeypatch):
    dice = random.Random(1)
    for _ in range(2000):
        monkeypatch.setattr(unread_input, "_WINDOW", dice.randrange(20))
        value = generated(dice)
        assert unread_input.normalized(Raw(json.dumps(value, indent=1).replace("/", "\\/"))) == encode(value)


@pytest.mark.parametrize("data", [b'["\xff"]', b"[1,]", b"[" * 201 + b"]" * 201, rb'"\ud83d"'])
def test_what_could_not_be_read_back_is_not_stored(data):
    with pytest.raises(ValueError):
        unread_input.normalized(Raw(data))


@pytest.mark.parametrize(
    "rest",
    [
        "steps: [set: '{{ order.id }}']",
        "steps: [set: 1]\noutput: '{{ input.id }}'",
        "steps: [{set: 7, when: '{{ input.id == 7 }}'}]",
        "steps: [{action: 'shop:charge', with: {amount: -1}, on_error: [{then: resume, output: '{{ input.id }}'}]}]",
        "steps: [set: 7]\ninput: {type: object, required: [id]}",
    ],
)
async def test_a_workflow_that_reads_a_large_body_anywhere_gets_its_value(serve, rest):
    site = await serve({"workflows/big.yaml": HOOK % "wait: true" + rest})
    assert (await site.post("/hooks/shop/in", json=VALUE)).json == 7


@pytest.mark.parametrize("more", ["", "concurrency: 1"])  # with a limit, the run is queued and read back
async def test_an_unread_body_is_whole_in_its_key_its_run_and_its_error_workflow(serve, more):
    steps = "steps: [{action: 'shop:charge', with: {amount: -1}}]\nerror_workflow: alert\n" + more
    alert = "triggers: [{error: {}}]\nsteps: [set: '{{ [input.input.id, input.last_data.id] }}']"
    site = await serve({"workflows/big.yaml": HOOK % "key: '{{ input.id }}'" + steps, "workflows/alert.yaml": alert})
    (id,) = {(await site.post("/hooks/shop/in", json=body)).json["id"] for body in (VALUE, {"id": 7})}
    run = await site.client.wait(id)
    assert run.input == VALUE
    assert (await site.client.wait(run.handlers[0].id)).output == [7, 7]


@pytest.mark.parametrize(("options", "more"), [("", ""), ("wait: true", ""), ("wait: true", "concurrency: 1")])
async def test_an_unread_body_of_many_small_values_is_never_decoded(serve, options, more, monkeypatch):
    monkeypatch.setattr(unread_input, "_WINDOW", 10_000)
    site = await serve({"workflows/big.yaml": HOOK % options + f"steps: [set: 1]\n{more}"})
    body = b'[{"auth":1}' + b",{}" * 400_000 + b"]"
    tracemalloc.start()
    try:
        answer = await site.post("/hooks/shop/in", data=body, headers=JSON)
        engine = site.server.projects.home.engine.omitting_over(0)
        await engine.idle()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert answer.status < 300 and [run.status for run in await engine.runs()] == ["completed"]
    assert peak < 12 * len(body)  # its value takes 24 times as much
