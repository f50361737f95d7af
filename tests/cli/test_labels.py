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


def test_a_test_and_a_drill_deliver_a_signal_to_their_own_runs_and_assume_any_other(cli):
    signal = "{id: %s, action: signal, with: {run: %s, name: paid, body: 5}}"
    cli.workflow("labels: {order: A1}\nsteps: [{wait_for: paid}]", "order")
    own, other = signal % ("own", "order=A1"), signal % ("other", "order=B2")
    cli.workflow(f"steps: [{{parallel: [{{call: order}}, {{group: [{{sleep: 1s}}, {own}]}}]}}, {other}]")
    cli.write("tests/main.yaml", "- {expect: {output: {runs: []}, calls: [own, other]}}")
    cli("test")
    assert "other" in cli("drill", "main").stdout
