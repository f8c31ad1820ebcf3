"""The offsets of a formula: known parts of each row's linear predictor, such as the logarithm of its exposure.

The design delivers each offset's expression as one of its last columns. These functions are for models without smooths,
whose covariates come in the same way.
"""

from islay.design.design import Design
from islay.design.terms.smooth_terms import is_covariate_term
from islay.errors import DataError, FormulaError

_MAX_RANGE_OF_LOGARITHMS = 60


def offset_names(design: Design) -> list[str]:
    variables = design.encoding.variables if design.encoding else ()
    return [variable.node.operands[0].text for variable in variables if is_covariate_term(variable.node)]


def require_numeric_offsets(design: Design) -> None:
    for variable in design.encoding.variables if design.encoding else ():
        if is_covariate_term(variable.node) and (variable.levels is not None or variable.basis is not None):
            raise FormulaError(
                f"An offset must be one column of numbers, and {variable.node.operands[0].text!r} is not."
            )


def require_logarithmic_range(low: float, high: float) -> None:
    """Refuse offsets that cannot be on the scale of a log or logit link."""
    if high - low > _MAX_RANGE_OF_LOGARITHMS:
        raise DataError("The offset varies too widely for a logarithm. For an exposure t, write offset(log(t)).")
