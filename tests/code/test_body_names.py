"""The names in a body's input, the paths of its calls, and the lengths of its waits."""

import pytest
from support.lab import statuses

from mendflow import Refused
from mendflow.testing.drill import drill
from mendflow.testing.running import run_tests
from mendflow.testing.tracing import explained

ORDER = """
    from dataclasses import dataclass, field

    @dataclass
    class Line:
        sku: str
        count: int = 1

    @dataclass
    class Order:
        lines: list[Line] = field(default_factory=list)
        email: str = "ada@example.com"

    @mendflow.workflow
    async def order(order: Order):
        return await s.mail(to=order.email)

    @mendflow.workflow(triggers=[{"webhook": {"path": "orders"}}])
    async def hooked(order: Order):
        return order.email
"""


@pytest.mark.parametrize("workflow", ["order", "hooked"])
@pytest.mark.parametrize(
    ("input", "said"),
    [
        ({"emial": "bob"}, "input: Order has no field `emial`; did you mean `email`"),
        ({"lines": [{"sku": "a"}, {"sku": "b", "cuont": 2}]}, r"input.lines\[1\]: Line has no field `cuont`"),
    ],
)
def test_a_misspelt_field_of_a_dataclass_is_refused(lab_of, workflow, input, said):
    with pytest.raises(Refused, match=said):
        lab_of("pass", above=ORDER).run(workflow, input)


@pytest.mark.parametrize("keys", ["", "triggers=[{'webhook': {'path': 'typed'}}]"])
def test_a_misspelt_key_of_a_typed_dict_is_refused(lab_of, keys):
    above = f"""
        from typing import TypedDict
        Line = TypedDict("Line", {{"count": int, "notes": dict[int, str]}}, total=False)

        @mendflow.workflow({keys})
        async def typed(lines: list[Line]):
            return lines"""
    lab = lab_of("pass", above=above)
    assert lab.run("typed", [{"notes": {"1": "a"}}]).output == [{"notes": {"1": "a"}}]
    with pytest.raises(Refused, match=r"input\[0\]: Line has no field `cuont`; did you mean `count`"):
        lab.run("typed", [{"cuont": 2}])


def test_other_fields_are_refused_unless_a_trigger_may_send_them(lab_of):
    lab = lab_of("pass", {"mail": "Boom"}, above=ORDER)
    assert lab.run("hooked", {"livemode": True}).output == "ada@example.com"
    with pytest.raises(Refused, match="no field `livemode`"):
        lab.run("order", {"livemode": True})
    lab.run("order")
    with pytest.raises(Refused, match="emial"):
        lab.redrive(input={"emial": "bob"})


ALIASED = """
    from pydantic import BaseModel, Field, SecretStr

    class Order(BaseModel):
        id: int = Field(alias="orderId")
        email: str = "ada"
        password: SecretStr = SecretStr("swordfish")

    @mendflow.workflow
    async def order(order: Order):
        await s.mail(id=order.id, to=order.email, length=len(order.password.get_secret_value()))
"""


@pytest.mark.parametrize(("edit", "changed"), [({"email": "bob"}, {"to": "bob"}), ({"orderId": 2}, {"id": 2})])
def test_a_redrive_edits_an_input_that_is_stored_in_another_form_than_its_schemas(lab_of, edit, changed):
    lab = lab_of("pass", {"mail": ["Broken", "ok"]}, above=ALIASED)
    lab.run("order", {"orderId": 1})
    assert lab.redrive(input=edit).status == "completed"
    assert lab.args("mail") == {"id": 1, "to": "ada", "length": 9} | changed


def test_a_test_takes_a_stored_input_and_says_where_one_does_not_fit(lab_of):
    folder = lab_of("pass", above=ALIASED).folder
    (folder / "tests").mkdir()
    (file := folder / "tests/order.yaml").write_text("input: {id: 1, password: {$secret: '***'}}")
    assert [result.passed for result in run_tests(folder).tests] == [True]
    file.write_text("input: {id: one}")
    with pytest.raises(Refused, match=r"tests/order.yaml:1: input: id: Expected `int`"):
        run_tests(folder)


def test_explain_knows_how_long_a_body_waits(lab_of):
    lab = lab_of("await sleep('1h')\nawait wait_for('card', timeout='2d')")
    steps = {step.id: step.longest for step in explained(lab.folder, "main").steps}
    assert steps == {"sleep": 3600, "wait_for": 2 * 86_400}


def test_explain_says_when_made_up_data_keeps_it_from_the_later_steps(lab_of):
    assert explained(lab_of("await s.a()").folder, "main").notes == []
    explanation = explained(lab_of("await s.a()\nawait s.b(n={}['rev'])").folder, "main")
    assert ([step.id for step in explanation.steps], "KeyError: 'rev'" in explanation.notes[0]) == (["a"], True)


ITEM = "async def item(n):\n    await s.send(n=n)\n    await s.send(n=-n)"


@pytest.mark.parametrize("is_outside_first", [True, False])
def test_a_step_that_is_called_inside_and_outside_a_loop_has_its_own_name_in_both(lab_of, is_outside_first):
    lines = ["await s.send(n=0)", "await each([1, 2], item)"][:: 1 if is_outside_first else -1]
    body = "\n".join([*lines, "await wait_for('go')", "await s.send(n=9)", "await s.end()"])
    lab = lab_of(body, {"end": ["Boom", "ok"]}, above=ITEM)
    run = lab.start()
    lab.ask("signal", run.id, "go")
    lab.drain()
    paths = {"send", "send[0]", "send#2[0]", "send[1]", "send#2[1]", "send#2"}
    assert {path for path in statuses(lab.show(run)) if path.startswith("send")} == paths
    assert set(lab.preview().kept) >= paths
    again = [path for path in lab.preview(start_from="send#2[1]").repeated if "[" in path]
    assert again == ["send#2[1]"]
    assert (lab.redrive().status, lab.calls) == ("completed", ["end"])


def test_a_parked_item_of_such_a_step_is_redriven_under_its_path(lab_of):
    body = "await s.send(n=0)\nawait each([1, 2], lambda n: s.send(n=n), on_error='break')"
    lab = lab_of(body, {"send[1]": ["Boom", "ok"]})
    assert [incident.path for incident in lab.run().incidents] == ["send[1]"]
    assert (lab.redrive().status, lab.calls) == ("completed", ["send[1]"])


def test_a_drill_reaches_each_reminder_and_what_follows_the_wait(lab_of):
    body = """
        await wait_for("go", timeout="7d", remind={"every": "1d", "steps": s.nudge})
        await wait_for("go", remind={"every": "1h", "steps": s.urge})
        await wait_for("go")
        await s.pay()"""
    drilled = drill(lab_of(body).folder, "main")
    assert (list(dict.fromkeys(row.step for row in drilled.rows)), drilled.notes) == (["nudge", "urge", "pay"], [])
