"""Labels and search in the commands, and in what tries a workflow out."""

ORDER = """
labels: {order: "{{ input.id }}", kind: web}
steps: [{fail: "No stock for {{ input.note }}"}]
"""


def test_lists_show_labels_and_are_narrowed_by_label_text_and_time(cli):
    cli.workflow(ORDER)
    cli("run", "main", "--input", '{"id": "A=1", "note": "tea"}', exits=1)
    (run,) = cli.json("runs", "--label", "order=A=1", "--label", "kind=web", "--search", "TEA", "--since", "1h")
    assert run["labels"] == {"order": "A=1", "kind": "web"}
    assert cli.json("runs", "--until", "1h") == cli.json("incidents", "--label", "order=A2") == []
    assert "order=A=1 kind=web" in cli("incidents", "--label", "kind=web").stdout
    assert "as in order=A1" in cli("runs", "--label", "order", exits=2).stderr


def test_check_explain_and_test_know_labels(cli):
    cli.workflow(ORDER)
    cli.write(
        "tests/main.yaml", "- {input: {id: 7, note: tea}, expect: {status: failed, labels: {order: '7', kind: web}}}"
    )
    cli("test")
    assert "labelled with order" in cli("explain", "main").stdout
    cli.workflow("labels: {order: '{{ later }}'}\nsteps: [{id: later, set: 1}]")
    checked = cli("check", exits=2)
    assert "has not run yet" in checked.stdout + checked.stderr
