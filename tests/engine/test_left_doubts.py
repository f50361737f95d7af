"""The incident about a doubt that a waiting run has left behind, on each kind of store."""

from engine.support import statuses, until

TILL = "import mendflow\ndef charge(): raise mendflow.StepError('lost', outcome_unknown=True)"


async def test_it_starts_the_error_workflow_and_ends_with_a_run_that_is_terminated(shop):
    alert = "{triggers: [{error: {watch: all}}], steps: [{set: 1}]}"
    shop.write(main="steps: [{wait_for: go, steps: ['till:charge']}]", alert=alert)
    (shop.folder / "till.py").write_text(TILL)
    async with shop.engine() as engine:
        run = await engine.start("main")
        await engine.signal(run.id, "go")

        async def told():
            return await statuses(engine, "alert") == ["completed"]

        await until(told)
        assert [(each.kind, each.path) for each in await engine.incidents()] == [("stuck", "charge")]
        await engine.terminate(run.id)
        assert ((await engine.wait(run.id)).status, await engine.incidents()) == ("terminated", [])
