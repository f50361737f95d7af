import os
import signal
import subprocess
import sys
from types import SimpleNamespace

from console.shop import expect_status, press
from console.support import read_json


def test_the_demo_signs_in_has_failures_to_mend_and_leaves_nothing_behind(browser, tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path), "MENDFLOW_STORE": str(tmp_path / "real.db")}
    with subprocess.Popen(
        [sys.executable, "-m", "mendflow", "demo", "--json"], cwd=tmp_path, env=env, stdout=-1, stderr=-1
    ) as demo:
        try:
            announced = read_json(demo.stdout)
            page = browser.open(SimpleNamespace(url=announced["url"]), announced["sign_in"], role=None)
            page.get_by_role("link", name="ServiceError").click()
            press(page.get_by_role("row").nth(1), "Redrive…")
            press(page, "Redrive")
            expect_status(page, "Completed")
        finally:
            demo.send_signal(signal.SIGINT)
        assert b"Incident" not in demo.stderr.read()
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
