"""The package as users get it, away from the checkout."""

import ast
import os
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.requirements import declared


def imported_packages():
    for file in (Path(__file__).parents[1] / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_exactly_those_that_are_imported():
    providers = packages_distributions()
    others = set(imported_packages()) - sys.stdlib_module_names - {"islay"}
    imported = {canonicalize_name(providers.get(package, [package])[0]) for package in others}
    requirements = [Requirement(text) for text in declared()]
    names = {canonicalize_name(requirement.name) for requirement in requirements}
    extras = {extra for requirement in requirements for extra in requirement.extras}  # as in dask[distributed]
    assert names == imported - extras
    assert all([each.operator for each in requirement.specifier] == [">="] for requirement in requirements)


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
