import os
import re
import subprocess
import sys
import tarfile
import zipfile

from console.support import SOURCE


def test_a_wheel_built_from_the_source_distribution_has_the_console_and_needs_no_node(bundle, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--directory", tmp_path, "--target"]
    subprocess.run([*build, "sdist"], cwd=SOURCE.parent, check=True)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as sdist:
        assert not [name for name in sdist.getnames() if "node_modules" in name]
        sdist.extractall(tmp_path / "source")
    subprocess.run([*build, "wheel"], cwd=next(tmp_path.glob("source/*")), env=os.environ | {"PATH": ""}, check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wanted = re.findall(r'"\./(assets/[^"]+)"', wheel.read("mendflow/server/static/index.html").decode())
        assert any(name.endswith(".js") for name in wanted)
        assert {f"mendflow/server/static/{name}" for name in wanted} <= set(wheel.namelist())
        assert "mendflow/demo/shop/workflows/orders.yaml" in wheel.namelist()
