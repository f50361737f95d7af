"""The examples that are web applications have tests of their own, which run here on a new database."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.postgres import postgres_server, postgres_url  # noqa: F401

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(("name", "variable"), [("fastapi_shop", "DATABASE_URL"), ("django_signups", "MENDFLOW_STORE")])
def test_an_applications_own_tests_pass(name, variable, tmp_path, postgres_url):  # noqa: F811
    folder = shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns(".*"))
    for command in (["mendflow", "check"], ["pytest", "-q", "--timeout=150"]):
        subprocess.run(
            [sys.executable, "-m", *command], cwd=folder, env=os.environ | {variable: postgres_url}, check=True
        )
