"""The base class, colours and helpers of the plots."""

from typing import TYPE_CHECKING, Any, Self, TypeAlias

from sklearn.utils.validation import check_is_fitted

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"

# These colours are distinguishable with any kind of colour vision.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
MAX_POINTS = 5000


class Display:
    """As in scikit-learn, a display holds the numbers, and `plot` draws them.

    A subclass supplies `_draw`. After `plot`, `ax_` and `figure_` are matplotlib's objects.
    """

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on `ax`, or by default in a new figure."""
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                advice = "pip install matplotlib, or install this package's plot extra"
                raise ImportError(f"Plots need matplotlib: {advice}.") from error
            ax = pyplot.subplots(layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize="small")
        return self


def check_model(model: Any, kind: type) -> None:
    if not isinstance(model, kind):
        raise TypeError(f"This takes a fitted {kind.__name__}, not a {type(model).__name__}.")
    check_is_fitted(model)


def in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 6) + 0.0:g}%")


def thinned(n_rows: int) -> slice:
    """An evenly spaced selection of at most MAX_POINTS rows, for a scatter plot."""
    return slice(None, None, -(-n_rows // MAX_POINTS))
