"""Draws the pictures that models describe. matplotlib loads only when this does."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from islay.plots.classes import draw_regions
from islay.plots.fits import draw_curve, draw_surface
from islay.results.figures import Curve, Picture, Regions


def draw(picture: Picture) -> Figure:
    # Names such as $x$ are text, not mathematics.
    with rc_context({"text.parse_math": False, "text.usetex": False}):
        if isinstance(picture, Regions):
            return draw_regions(picture)
        return draw_curve(picture) if isinstance(picture, Curve) else draw_surface(picture)
