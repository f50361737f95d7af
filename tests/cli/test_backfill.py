"""What `backfill` says when a slot's run does not end."""

DAYS = ("--from", "2026-01-01", "--to", "2026-01-02")
UNFIT = """
import mendflow

@mendflow.workflow(triggers=[{"schedule": {"cron": "@daily"}}])
async def nightly(scheduled_at: str): ...
"""


def test_a_stuck_slot_ends_the_command_and_is_no_success_the_next_time(cli):
    cli.write("workflows/nightly.py", UNFIT)
    assert "is stuck" in cli("backfill", "nightly", *DAYS, exits=1).stderr
    assert cli("backfill", "nightly", *DAYS, exits=3).stdout.count("its run has not ended") == 2
