"""The package as users get it, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path


def test_a_built_wheel_holds_everything_that_runs(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, Path(__file__).parents[1]], check=True)
    (wheel,) = tmp_path.glob("islay-*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel], check=True)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert run(sys.executable, "-c", "import islay; print(islay.__file__)").startswith(str(tmp_path))
    assert "Support vector classifier" in run(
        tmp_path / "site/bin/islay", "fit", "example:iris", "species ~ .", "-m", "svc"
    )
    assert {"py.typed", "__init__.pyi"} <= {path.name for path in (tmp_path / "site/islay").iterdir()}
