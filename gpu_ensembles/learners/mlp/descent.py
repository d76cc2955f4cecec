"""L-BFGS for many separate problems in lockstep."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.learners.mlp.loss import dots

HISTORY = 6
# Armijo's rule: step s is accepted if f(x + s) <= f(x) + SUFFICIENT_DECREASE * s'g. Otherwise the
# next is BACKTRACK times as long.
SUFFICIENT_DECREASE = 1e-4
BACKTRACK = 0.25
# A problem is solved when -s'g falls below this, which float32 barely resolves.
MIN_DECREASE = 1e-6
# Asking whether all are solved makes a GPU wait.
CHECK_EVERY = 4
TINY = 1e-20


class _Pair(NamedTuple):
    """A step s and the gradient's change y, as [problem, 1, parameter]; and as columns over s'y.

    An inner product is then one call, and on small problems the calls take most of the time.
    """

    step: Array
    change: Array
    scaled_step: Array
    scaled_change: Array

    @classmethod
    def of(cls, step: Array, change: Array, inverse_curvature: Array) -> Self:
        scale = inverse_curvature[:, None, None]
        return cls(
            step[:, None], change[:, None], step[..., None] * scale, change[..., None] * scale
        )


def minimise(
    function: Callable[[Array], tuple[Array, Array]], start: Array, n_evaluations: int
) -> Array:
    """The best point found for each row of `start`. `function` gives values and gradients.

    There is no inner line search, which would make all wait for the slowest: a problem whose
    step fails stays where it is, learns the curvature from it, and next tries a shorter one.
    """
    xp, point = module_of(start), start
    value, gradient = function(point)
    scale = 1 / xp.maximum(xp.sqrt(dots(gradient, gradient)), 1)
    step_size = xp.ones_like(value)
    history: deque[_Pair] = deque(maxlen=HISTORY)
    for number in range(1, n_evaluations):
        step = _newton_step(gradient, history, scale)
        step *= -step_size[:, None]
        expected = -dots(step, gradient)
        # A solved problem has a step size of zero, so it stays put while others go on.
        unsolved = expected > MIN_DECREASE
        if number % CHECK_EVERY == 0 and not unsolved.any():
            break
        trial = point + step
        trial_value, trial_gradient = function(trial)

        change = trial_gradient - gradient
        curvature, size = dots(step, change), dots(change, change)
        convex = (curvature > TINY) & (size > TINY)
        history.append(_Pair.of(step, change, convex / xp.maximum(curvature, TINY)))
        scale = xp.where(convex, curvature / xp.maximum(size, TINY), scale)

        accepted = unsolved & (trial_value <= value - SUFFICIENT_DECREASE * expected)
        point = xp.where(accepted[:, None], trial, point)
        gradient = xp.where(accepted[:, None], trial_gradient, gradient)
        value = xp.where(accepted, trial_value, value)
        # Where the loss curves downward, the history would repeat the same short step.
        longer = xp.where(convex, xp.minimum(step_size / BACKTRACK, 1), 2 * step_size)
        step_size = xp.where(accepted, longer, BACKTRACK * step_size) * unsolved
    return point


def _newton_step(gradient: Array, history: deque[_Pair], scale: Array) -> Array:
    """The gradient times the inverse Hessian that the history implies, by L-BFGS's two loops."""
    result, factors = gradient[:, None].copy(), []
    for pair in reversed(history):
        factors.append(result @ pair.scaled_step)
        result -= factors[-1] * pair.change
    result *= scale[:, None, None]
    for pair in history:
        result += (factors.pop() - result @ pair.scaled_change) * pair.step
    return result[:, 0]
