"""What a summary says of an estimated theta or Tweedie power that lies at an end of its range."""

from islay.glm.families import Family
from islay.glm.tweedie import POWER_RANGE

_NEAR_POWER_LIMIT = 1e-4


def parameter_notes(family: Family) -> list[str]:
    """Take the family that was fitted, which is the Poisson if theta is infinite."""
    if not family.parameters:
        return ["The counts are not overdispersed, so theta is infinite and this is the Poisson fit."]
    return [
        f"The power is at the end of its range, {limit}. The {other} family may suit the response."
        for limit, other in zip(POWER_RANGE, ("quasipoisson", "gamma"), strict=True)
        if abs(family.parameters.get("power", 0) - limit) < _NEAR_POWER_LIMIT
    ]
