def test_run_prints_the_answer_and_show_hides_a_secret_that_its_shell_lacks(cli):
    cli.workflow("steps: [{action: 'steps:echo', with: {value: {cookie: oat, port: 5432, t: '{{ secrets.T }}'}}}]")
    run = cli.json("run", "main", env=cli.env | {"MENDFLOW_SECRET_T": "canary-token", "MENDFLOW_SECRET_P": "5432"})
    assert run["output"] == {"cookie": "oat", "port": 5432, "t": "***"}
    assert cli.json("show", run["id"])["output"] == {"cookie": "***", "port": "***", "t": "***"}
