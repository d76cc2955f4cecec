"""Predicting with a fitted model, within memory. Results are on a GPU if the rows are."""

from collections.abc import Callable, Iterator

from gpu_ensembles.device.arrays import Array, is_on_gpu, module_of, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.memory import within_memory
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.ensemble import Ensemble, Model

# Turns vote counts into the result, row by row: predictions or probabilities, say.
Summary = Callable[[Array], Array]


def vote(
    model: Model, device: Device, values: Array, summarise: Summary, hard: bool, n_threads: int
) -> Array:
    """Predict in chunks of rows. If no chunk fits the GPU, `n_threads` of the CPU take over."""

    def in_chunks(device: Device) -> Array:
        step = device.chunk_rows(values.shape[1] * values.itemsize + model.row_bytes())
        parts = [
            _on_device_of(summarise(model.count_votes(device, values[rows], hard)), values)
            for rows in spans_of(len(values), step)
        ]
        return parts[0] if len(parts) == 1 else module_of(parts[0]).concatenate(parts)

    return within_memory(device, in_chunks, lambda: within_memory(Cpu(n_threads), in_chunks, None))


def vote_in_stages(
    model: Ensemble | AdditiveModel, device: Device, values: Array, summarise: Summary
) -> Iterator[Array]:
    """The votes after the first round, the first two, and so on. An ensemble's are hard."""
    all_counts = model.staged_vote_counts(device, values)
    for _ in range(len(model if isinstance(model, Ensemble) else model.trees_per_round)):
        # The caller's code runs between the stages, and must not find the device changed.
        with device:
            stage = _on_device_of(summarise(next(all_counts)), values)
        yield stage


def _on_device_of(result: Array, values: Array) -> Array:
    return module_of(values).asarray(result) if is_on_gpu(values) else to_host(result)
