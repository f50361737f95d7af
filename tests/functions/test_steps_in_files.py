"""What a step's function gets from the project, and what its `@step` gives to a step in a file."""

import json

import pytest

from mendflow import Engine


@pytest.mark.parametrize("isolate", [False, True])
def test_a_step_reads_vars_and_secrets(write, monkeypatch, isolate):
    monkeypatch.setenv("MENDFLOW_SECRET_TOKEN", "hunter2-hunter2")
    flow = f"""
        import mendflow
        @mendflow.step(isolate={isolate})
        def read(name):
            context = mendflow.context()
            context.vars["region"].append("changed")
            return [context.vars, context.secret(name), len(context.secret(name))]
        @mendflow.workflow
        async def main(name: str):
            return await read(name)
        """
    with Engine(write({"mendflow.yaml": "vars: {region: [eu]}", "workflows/flow.py": flow})) as engine:
        assert engine.show(engine.run("main", "TOKEN").id).steps[0].output == [{"region": ["eu"]}, "***", 15]
        assert "no secret 'OTHER'" in engine.run("main", "OTHER").error.message


SHOP = """
    import json, mendflow, pathlib
    def note(*what):
        with pathlib.Path(__file__).with_name("calls").open("a") as file:
            print(json.dumps(what), file=file)
    def refund(paid, order, key, currency):
        note("refund", paid, order, key, currency)
    def find(order, error):
        return f"found after {error['type']}"
    @mendflow.step(undo=refund, verify={"steps": find, "after": 0})
    def charge(order, key, currency="EUR"):
        note("charge", order)
        if key == "lost":
            raise mendflow.StepError("no answer", type="Lost", outcome_unknown=True)
        return "paid"
    @mendflow.step(retry={"attempts": 3, "delay": 0})
    def ship():
        raise ValueError
    """
ORDERS = """
    steps:
      - {action: "shop:charge", with: {order: "{{ uuid() }}", key: "{{ secrets.KEY }}"}}
      - {id: again, action: "shop:charge", with: {order: 2, key: lost}}
      - {action: "shop:ship", retry: {attempts: 2, delay: 0}, continue_on_error: true}
      - {id: last, action: "shop:ship"}
    """


def test_a_step_in_a_file_gets_the_keys_of_its_function(write, monkeypatch):
    monkeypatch.setenv("MENDFLOW_SECRET_KEY", "hunter2-hunter2")
    folder = write({"shop.py": SHOP, "workflows/main.yaml": ORDERS})
    with Engine(folder) as engine:
        run = engine.run("main")
        assert {step.id: len(step.attempts) for step in run.steps if step.error} == {"ship": 2, "last": 3}
        [incident] = engine.redrive(run.incidents[0].id).incidents
        engine.rollback(incident.id)
    first, *rest = map(json.loads, (folder / "calls").read_text().splitlines())
    assert rest == [
        ["charge", 2],
        ["refund", "found after Lost", 2, "lost", "EUR"],
        ["refund", "paid", first[1], "hunter2-hunter2", "EUR"],
    ]
