import json

ROWS = [{"id": id, "text": "x" * 80} for id in range(200)]


def test_people_see_the_start_of_a_large_output_and_json_has_all_of_it(cli):
    cli.workflow("steps: [{action: 'steps:echo', with: {value: '{{ input }}'}}]")
    assert 'Output  [{"id":0,"text":"xxx' in cli("run", "main", "--input", json.dumps(ROWS)).stdout
    assert cli.json("run", "main", "--detach", "--input", json.dumps(ROWS))["input"] == ROWS
    (drained,) = cli.json("drain")
    shown = cli.json("show", drained["id"])
    for run in (drained, shown, *cli.json("runs"), cli.json("run", "main", "--input", json.dumps(ROWS))):
        assert run["input"] == run["output"] == ROWS
    assert shown["steps"][0]["input"] == {"value": ROWS}
    assert "$omitted" not in cli("show", drained["id"], "--full").stdout


def test_each_redrive_of_a_parked_item_is_printed_with_its_whole_input(cli):
    cli.workflow("""
        steps:
          - for_each: "{{ input }}"
            steps: [{action: "steps:needs", with: {file: fix}, when: index < 3, on_error: break}]
    """)
    cli("run", "main", "--input", json.dumps(ROWS), exits=3)
    cli.write("fix", "")
    assert [(run["input"], bool(run["steps"])) for run in cli.json("redrive", "--all")] == [(ROWS, True)] * 3


def test_a_failed_attempt_that_logged_much_is_shown_with_its_last_lines(cli):
    cli.write(
        "chatty.py",
        """
        import logging

        def fail():
            for number in range(100):
                logging.getLogger("chatty").warning("line %d %s", number, "x" * 80)
            raise ValueError("no")
        """,
    )
    cli.workflow("steps: ['chatty:fail']")
    assert "warning: line 99 xxx" in cli("run", "main", exits=1).stdout
