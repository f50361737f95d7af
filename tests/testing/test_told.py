"""`test` and `drill` send no notification, so they work out which would be sent. A real engine must agree."""

import pytest
from support.lab import Lab

from mendflow.definition.project import load_project
from mendflow.explain.loading import load
from mendflow.testing.reading import case_of
from mendflow.testing.stage import Stage

FAILS, PARKS = {"fail": "no"}, {"fail": "no", "on_error": "break"}
ASKS = [{"events": [event]} for event in ("JOB_FAILED", "JOB_WARNING", "GROUP_OPENED")]
ASKS += [{"rule": {"consecutive_failures": count}} for count in (1, 2)]


class Listening(Lab):
    def opened(self, engine):
        async def send(letter):
            self.calls.append("email notification")

        engine.background_services.relay.send = send


@pytest.mark.parametrize("about", ["main", "child"])
@pytest.mark.parametrize("asks", ASKS, ids=str)
@pytest.mark.parametrize(
    ("main", "child"),
    [
        (FAILS, FAILS),
        (PARKS, FAILS),
        ({"call": "child"}, FAILS),
        ({"call": "child"}, PARKS),
        ({"call": "child", "wait": False}, PARKS),
    ],
    ids=["fails", "parks", "child fails", "child parks", "child parks alone"],
)
def test_a_notification_counts_as_told_if_it_would_be_sent(tmp_path, main, child, asks, about):
    settings = {"notifications": [asks | {"workflows": [about], "email": {"to": "ops@example.com"}}]}
    lab = Listening(tmp_path, [main], project=settings, child=[child])
    lab.run()
    loaded = load(tmp_path)
    assert Stage(loaded).play(case_of(loaded.project, {"workflow": "main"})).told == lab.calls


@pytest.mark.parametrize("event", ["JOB_WARNING", "GROUP_OPENED"])
def test_check_warns_of_a_childs_break_if_nothing_would_be_sent(tmp_path, event):
    settings = {"notifications": [{"events": [event], "workflows": ["main"], "email": {"to": "ops@example.com"}}]}
    lab = Listening(tmp_path, [{"call": "child"}], project=settings, child=[PARKS])
    lab.run()
    warnings = load_project(tmp_path).warnings
    assert len(lab.calls) + sum("unheard-break" in each.message for each in warnings) == 1
