"""`check` and the engine agree on who hears of a failure."""

import pytest

from mendflow.definition.project import load_texts

STEPS = "steps: [{set: 1}]"


@pytest.mark.parametrize(
    ("watch", "hears"),
    [("all", True), ("order", True), ("shop/order", True), ("shop/*", True), ("*/order", True), ("other/*", False)],
)
def test_check_warns_just_when_no_error_workflow_would_start(watch, hears):
    checked = load_texts(
        {
            "mendflow.yaml": "name: shop",
            "workflows/order.yaml": f"triggers: [{{schedule: {{cron: '0 * * * *'}}}}]\n{STEPS}",
            "workflows/alert.yaml": f"triggers: [{{error: {{watch: '{watch}'}}}}]\n{STEPS}",
        },
        "shop",
    )
    assert checked.errors == []
    started = checked.project.audience.error_workflows("order", "inherit", "failed")
    assert [each.id for each in started] == ["alert"] * hears
    assert any("nobody is told" in warning.message for warning in checked.warnings) != hears
