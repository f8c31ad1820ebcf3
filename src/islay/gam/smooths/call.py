"""A formula's call of s(), te() or ti(), read into what every kind of smooth is built from."""

from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from islay.design.design import Design
from islay.design.terms.call import Call
from islay.design.terms.expressions import constant
from islay.design.terms.smooth_terms import arguments, covariate_term, covariates, is_covariate_term, is_random_effect
from islay.design.terms.variables import Variable
from islay.design.training import SortedColumn, StreamingTraining
from islay.errors import DataError
from islay.formula.syntax import Node
from islay.runtime.job import Job

MAX_DIMENSION = 2000  # of the basis along one covariate


class SmoothFields(TypedDict):
    """The fields of `Smooth` itself."""

    label: str
    df: float | None
    by: int | None
    by_name: str
    levels: tuple[str, ...]
    shares: np.ndarray | None
    first_level: NotRequired[int]
    multiplier: NotRequired[int]


def covariate_columns(design: Design) -> dict[Node, int]:
    """Return the index in an encoded row of each expression that a smooth or an offset reads. These come last."""
    variables = design.encoding.variables if design.encoding else ()
    nodes = [variable.node for variable in variables if is_covariate_term(variable.node)]
    return {node: index for index, node in enumerate(nodes, design.width - len(nodes))}


@dataclass(frozen=True)
class CovariateIndex:
    """Finds the covariates of smooths and offsets in an encoded row. `levels` is None for a numeric column."""

    training: StreamingTraining
    job: Job
    columns: dict[Node, int]
    levels: tuple[tuple[str, ...] | None, ...]

    @classmethod
    def of(cls, training: StreamingTraining, job: Job) -> "CovariateIndex":
        return cls(training, job, covariate_columns(training.design), tuple(training.design.column_levels()))

    def column(self, node: Node) -> int:
        return self.columns[covariate_term(node)]

    def variable(self, node: Node) -> Variable:
        encoding = self.training.design.encoding
        assert encoding is not None
        return next(variable for variable in encoding.variables if variable.node == covariate_term(node))

    def numeric_column(self, call: Call, node: Node) -> int:
        column = self.column(node)
        if self.levels[column] is not None:
            raise DataError(
                f"{call.node.text!r} needs numbers, but {node.label!r} has levels. Add it as a parametric term, "
                f'or as the random effect s({node.text}, bs="re").'
            )
        return column


@dataclass(frozen=True)
class SmoothCall:
    """`nodes` are the expressions that are smoothed, and `options` the values of constant arguments, such as k."""

    call: Call
    index: CovariateIndex
    nodes: list[Node]
    options: dict[str, object]
    df: float | None

    @classmethod
    def of(cls, call: Call, index: CovariateIndex) -> "SmoothCall":
        given = arguments(call.node)
        nodes = covariates(call.node)
        if len(set(nodes)) < len(nodes):
            raise call.misuse("needs two different columns")
        options = {key: constant(given[key], call) for key in given.keys() - {"x", "z", "by"}}
        df = options.get("df")
        if df is not None and not (isinstance(df, float) and 1 <= df < MAX_DIMENSION):
            raise call.misuse(f"needs df to be a number from 1, a straight line, to {MAX_DIMENSION - 1:,}")
        return cls(call, index, nodes, options, df)

    def per_covariate(self, name: str) -> list[object]:
        """Return an option's value for each covariate, or None where it is not given. One value serves for all."""
        value = self.options.get(name)
        if not isinstance(value, list):
            return [value] * len(self.nodes)
        if len(value) != len(self.nodes):
            raise self.call.misuse(f"needs one {name}, or one for each of its columns")
        return value

    def numeric_covariate(self, node: Node) -> tuple[int, SortedColumn]:
        """Return a covariate's index in an encoded row, and its values in the training rows."""
        return self.index.numeric_column(self.call, node), self.index.training.sorted_column(node)

    def common_fields(self) -> SmoothFields:
        label = f"{self.call.node.value}({', '.join(node.label for node in self.nodes)})"
        fields = SmoothFields(label=label, df=self.df, by=None, by_name="", levels=(), shares=None)
        if (by := arguments(self.call.node).get("by")) is None:
            return fields
        column, variable = self.index.column(by), self.index.variable(by)
        if variable.levels is None:
            return {**fields, "by_name": by.label, "multiplier": column}
        is_difference = variable.is_ordered and len(variable.levels) > 1 and self._has_reference_smooth
        factor: SmoothFields = {**fields, "by": column, "by_name": by.label, "levels": variable.levels}
        return {**factor, "shares": variable.shares, "first_level": int(is_difference)}

    @property
    def _has_reference_smooth(self) -> bool:
        """Whether the formula also smooths these covariates over all rows, which gives the first level its curve."""
        return any(
            other.value != "offset"
            and set(covariates(other)) == set(self.nodes)
            and "by" not in arguments(other)
            and not is_random_effect(other)
            for other in self.index.training.specials
        )
