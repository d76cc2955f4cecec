"""L-BFGS for many separate problems in lockstep."""

from collections import deque
from collections.abc import Callable

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.learners.mlp.loss import dots

HISTORY = 6
# A step must gain this part of what its slope promises, or it is tried again this much shorter.
SUFFICIENT_GAIN = 1e-4
BACKTRACK = 0.25
# A problem is solved when its next step promises less than this, which float32 barely shows.
SMALLEST_GAIN = 1e-6
# Asking whether all are solved makes a GPU wait.
CHECK_EVERY = 4
TINY = 1e-20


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
    reach = xp.ones_like(value)
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=HISTORY)
    for number in range(1, n_evaluations):
        step = _newton_step(gradient, history, scale)
        step *= -reach[:, None]
        promised = -dots(step, gradient)
        # A solved problem has no reach, so that it is not moved while others go on.
        unsolved = promised > SMALLEST_GAIN
        if number % CHECK_EVERY == 0 and not unsolved.any():
            break
        trial = point + step
        trial_value, trial_gradient = function(trial)

        change = trial_gradient - gradient
        curvature, size = dots(step, change), dots(change, change)
        convex = (curvature > TINY) & (size > TINY)
        history.append((step, change, (convex / xp.maximum(curvature, TINY))[:, None]))
        scale = xp.where(convex, curvature / xp.maximum(size, TINY), scale)

        gained = unsolved & (trial_value <= value - SUFFICIENT_GAIN * promised)
        point = xp.where(gained[:, None], trial, point)
        gradient = xp.where(gained[:, None], trial_gradient, gradient)
        value = xp.where(gained, trial_value, value)
        # Where the loss curves downward, the history would repeat the same short step.
        onward = xp.where(convex, xp.minimum(reach / BACKTRACK, 1), 2 * reach)
        reach = xp.where(gained, onward, BACKTRACK * reach) * unsolved
    return point


def _newton_step(
    gradient: Array, history: deque[tuple[Array, Array, Array]], scale: Array
) -> Array:
    """The gradient times the inverse Hessian that the history implies, by the two loops."""
    result, factors = gradient.copy(), []
    for step, change, inverse in reversed(history):
        factors.append(inverse * dots(step, result)[:, None])
        result -= factors[-1] * change
    result *= scale[:, None]
    for step, change, inverse in history:
        result += (factors.pop() - inverse * dots(change, result)[:, None]) * step
    return result
