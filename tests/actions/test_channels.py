import pytest

from mendflow.engine.definitions.checking import check_project
from mendflow.secrets import Vault


@pytest.mark.parametrize(
    ("channel", "mistake"),
    [
        ("email: {to: a@example.com, subjekt: x}", "did you mean 'subject'"),
        ("slack: {token: x}", "a token and a channel"),
        ("telegram: {token: x}", "needs the parameter 'chat_id'"),
        ("webhook: {secret: x}", "needs the parameter 'url'"),
    ],
)
def test_check_finds_a_notification_that_could_never_be_sent(tmp_path, channel, mistake):
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/a.yaml").write_text("steps: [set: 1]")
    (tmp_path / "mendflow.yaml").write_text(f"notifications:\n  - events: [JOB_FAILED]\n    {channel}\n")
    [error] = check_project(tmp_path, Vault(None)).errors
    assert (error.file, error.line) == ("mendflow.yaml", 3) and mistake in error.message
