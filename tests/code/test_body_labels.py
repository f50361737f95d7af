"""Labels on a workflow that is a Python function."""


def test_a_body_is_labelled_and_signalled_by_its_label(lab_of):
    lab = lab_of('return await mendflow.wait_for("paid")', keys='labels={"order": "{{ input.id }}"}')
    run = lab.start("main", {"id": "A1"})
    assert run.labels == {"order": "A1"}
    lab.ask("signal_all", {"order": "A1"}, "paid", 5)
    assert [(each.id, each.output) for each in lab.drain()] == [(run.id, 5)]
