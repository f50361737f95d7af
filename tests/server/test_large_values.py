import pytest

ROWS = [{"id": id, "text": "x" * 80} for id in range(200)]
ECHO = """
steps:
  - {id: each, for_each: [0, 1], steps: [{id: part, set: "{{ input.rows[index:] }}"}]}
  - {id: nothing, set: null}
  - {fail: the end, when: input.fails}
  - {set: "{{ input.rows }}"}
"""


@pytest.fixture
async def site(serve):
    return await serve({"workflows/echo.yaml": ECHO})


async def test_a_client_omits_the_values_that_an_engine_does_and_only_when_asked(site):
    client, engine = site.client.omitting_over(5000), site.server.projects.home.engine.omitting_over(5000)
    run = await client.run("echo", {"rows": ROWS, "fails": False})
    assert run.input == {"rows": run.output, "fails": False}
    assert run.output["$omitted"] > 5000
    assert await client.show(run.id) == await client.wait(run.id) == await engine.show(run.id)
    assert await client.runs() == await engine.runs()
    assert (await site.client.show(run.id)).output == (await client.omitting_over(10**6).show(run.id)).output == ROWS

    await client.run("echo", {"rows": ROWS, "fails": True})
    (again,) = await client.redrive_all()
    assert again.input["rows"] == run.output


async def test_one_value_can_be_read_alone(site):
    run = await site.client.run("echo", {"rows": ROWS, "fails": False})

    async def read(part, **query):
        answer = await site.ask("GET", f"/api/v1/runs/{run.id}/{part}", params=query)
        return answer.json if answer.status == 200 else answer.status

    assert await read("input") == run.input
    assert await read("output") == ROWS
    assert await read("output", step="part[1]") == ROWS[1:]
    assert await read("output", step="nothing") is None
    assert await read("output", step="part[2]") == await read("output", step="part[1]", nth=2) == 404
