"""Figures of one panel, narrow enough that their labels can be read on a phone. A page gives them their captions."""

from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from islay.plots import PLAIN_TEXT, canvas, dependence, draw, ensembles
from islay.reporting.charts import BoxChart, Chart, ChartRow
from islay.reporting.dependence import MAX_COMPACT_LEVELS, DependencePanel
from islay.reporting.tree_figures import EnsemblePlot

_WIDTH, _HEIGHT = 4.2, 3.3  # inches
_INCHES_PER_LABEL = 0.22
_INCHES_PER_LEGEND_ROW = 0.2
_LABEL_WIDTH = 26  # characters in a line of an axis's label
_LEGEND_WIDTH = 44


def compact_chart(chart: Chart) -> Figure:
    n_labels = len(chart.names) if isinstance(chart, BoxChart) else 0
    return _finished(_drawn(ChartRow("", (chart,)), n_labels))


def compact_effects(panels: Sequence[DependencePanel]) -> list[Figure]:
    """Draw a figure for each panel. They have one range of predictions, so that the effects can be compared."""
    upright: list[Axes] = []
    sideways: list[Axes] = []
    drawn = []
    for panel in panels:
        is_sideways = dependence.is_sideways(panel)
        drawn.append(_drawn(EnsemblePlot("", "", [panel]), min(len(panel.means), MAX_COMPACT_LEVELS) * is_sideways))
        (sideways if is_sideways else upright).append(drawn[-1])
    if drawn:
        ensembles.share_range(upright, sideways)
    return list(map(_finished, drawn))


def _drawn(picture: ChartRow | EnsemblePlot, n_labels: int) -> Axes:
    """Draw into a new figure that has room for so many labels down its side."""
    with rc_context(PLAIN_TEXT):
        axes = canvas.new_figure(_WIDTH, max(_HEIGHT, 0.9 + _INCHES_PER_LABEL * n_labels)).add_subplot()
    draw(picture, axes)
    if n_labels:  # which may leave the panel narrower than its label
        axes.xaxis.label.set(x=1, horizontalalignment="right")
    return axes


def _finished(axes: Axes) -> Figure:
    """Wrap the long labels, and move the legend below the panel, where it hides nothing."""
    figure = canvas.whole_figure(axes)
    for each in figure.axes:  # which include any colour bar
        for label in (each.xaxis.label, each.yaxis.label):
            label.set_text(canvas.wrap_lines(label.get_text(), _LABEL_WIDTH))
    if title := axes.get_title("left"):
        axes.set_title("", loc="left")
        figure.suptitle(title, fontsize="medium", parse_math=False)
    if (legend := axes.get_legend()) is not None:
        names = canvas.distinct_names([text.get_text() for text in legend.get_texts()], _LEGEND_WIDTH - 8)
        n_columns = min(max(_LEGEND_WIDTH // (max(map(len, names)) + 7), 1), len(names))
        handles = [handle for handle in legend.legend_handles if handle is not None]
        legend.remove()
        with rc_context(PLAIN_TEXT):
            canvas.legend(figure, handles, names, loc="outside lower center", ncols=n_columns, frameon=False)
        figure.set_figheight(figure.get_figheight() + _INCHES_PER_LEGEND_ROW * -(-len(names) // n_columns))
    return figure
