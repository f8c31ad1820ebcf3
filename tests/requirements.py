"""What islay declares that it needs. As a script, this prints the oldest release of each, for `make test-oldest`."""

import tomllib
from pathlib import Path


def declared():
    """Return the requirements of the package and of its extras."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    return [text for group in (project["dependencies"], *project["optional-dependencies"].values()) for text in group]


if __name__ == "__main__":
    print(*(text.replace(">=", "==") for text in declared()), sep="\n")
