"""The metric of how long runs were queued."""

from engine.support import metric

from mendflow.engine.limits import claims


async def test_a_claim_that_is_rolled_back_and_made_again_counts_once(shop, monkeypatch):
    claim, tries = claims.claim, []

    def failing_once(*arguments):
        tries.append(rows := claim(*arguments))
        if len(tries) == 1:
            raise RuntimeError("The transaction is undone")
        return rows

    shop.write(main="steps: [{set: 1}]")
    monkeypatch.setattr(claims, "claim", failing_once)
    async with shop.engine() as engine:
        run = await engine.start("main", detach=True)
        assert (await engine.wait(run.id)).status == "completed"
        assert (sum(map(len, tries)), await metric(engine, "queue_wait_seconds_count")) == (2, 1)
