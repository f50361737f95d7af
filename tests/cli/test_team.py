"""The commands of a team on call."""


def test_a_group_is_taken_noted_and_muted(cli):
    cli.workflow("steps: [{action: 'steps:unsure'}]")
    incident = cli.incident()
    (group,) = (each["group"] for each in cli.json("incidents", "--groups"))
    user = cli.json("take", group)["taken_by"]
    cli("note", group, "The bank knows")
    assert "at most 3 days" in cli("mute", group, "4d", exits=2).stderr
    cli("mute", group, "2h")
    shown = cli("incidents", "--groups").stdout
    assert (f"taken by {user}, muted until" in shown, "The bank knows" in shown) == (True, True)
    assert f"Skipped {incident}: Nobody knows" in cli("dismiss", "--all", "--spare-doubts", exits=3).stdout


def test_a_detached_bulk_redrive_is_stored_and_can_be_stopped(cli):
    cli.workflow("steps: [{fail: broken}]")
    cli.incident()
    id = cli.json("redrive", "--all", "--detach")["id"]
    assert "running  1 left" in cli("redrives").stdout
    assert "It was stopped by" in cli("redrives", id, "--stop").stdout


def test_show_names_who_started_a_run(cli):
    cli.workflow("steps: [set: 1]")
    run = cli.json("run", "main")
    cli("pause", "main")
    assert run["started_by"] == cli.json("audit")[0]["actor"]
    assert f"started by {run['started_by']}" in cli("show", run["id"]).stdout
