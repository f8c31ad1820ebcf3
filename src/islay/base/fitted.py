"""The record of a fit, and its form in a model file."""

from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from islay.base.options import Stored, restored, storable
from islay.design.design import Design
from islay.design.handling import Handling
from islay.design.training import RowCounts
from islay.persistence import codec
from islay.records import require


class Solution(Protocol):
    """What a family learns: a frozen record of arrays and numbers."""

    def check(self, design: Design, counts: RowCounts) -> None: ...


SolutionT = TypeVar("SolutionT", bound=Solution)


@dataclass(frozen=True)
class Fitted(Generic[SolutionT]):
    """Everything that a fit learned, with the options that it had.

    An estimator stores it in one assignment, so a fit that fails or is interrupted leaves the earlier one whole.
    """

    options: dict[str, Any]
    design: Design
    counts: RowCounts
    solution: SolutionT
    notes: tuple[str, ...] = ()

    @property
    def handling(self) -> Handling:
        return Handling(self.options["missing"], self.options["unseen"], self.options["max_levels"])

    def encoded(self, arrays: codec.Arrays) -> dict[str, Any]:
        """Return the content of a model file, and add its arrays to `arrays`."""
        parts = {
            "options": {name: storable(name, value) for name, value in self.options.items()},
            "design": self.design,
            "counts": self.counts,
            "solution": self.solution,
        }
        return codec.encode(parts | ({"notes": self.notes} if self.notes else {}), arrays)

    @classmethod
    def decoded(
        cls, content: dict[str, Any], arrays: codec.Arrays, solution_type: type, classifies: bool
    ) -> "Fitted[Any]":
        """Rebuild the record from a file's content, and check that its parts agree with each other."""

        def part(name: str, hint: Any) -> Any:
            return codec.decode(content.get(name), hint, arrays, name)

        options = {name: restored(value) for name, value in part("options", dict[str, Stored]).items()}
        design, counts, solution = part("design", Design), part("counts", RowCounts), part("solution", solution_type)
        design.check()
        counts.check()
        require((design.response.classes is not None) == classifies, "response")
        solution.check(design, counts)
        return cls(options, design, counts, solution, part("notes", tuple[str, ...] | None) or ())
