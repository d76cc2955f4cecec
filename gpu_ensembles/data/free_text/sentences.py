"""Embeds texts with a pretrained sentence encoder, through sentence-transformers."""

import functools
from typing import Any

import numpy as np

from gpu_ensembles.data.columns import Cells
from gpu_ensembles.data.values import as_arrow_text

# An encoder reads only a few thousand tokens, but would tokenise the whole of a long text.
MAX_CHARACTERS = 50_000


def embed(model_name: str, cells: Cells, device: str) -> np.ndarray:
    """A float32 vector of length one for each row. A missing text counts as an empty one."""
    rows, values = cells.in_use().factorize()
    texts = [text[:MAX_CHARACTERS] for text in as_arrow_text(values).to_pylist()]
    encoder = load_encoder(model_name, device)
    vectors = encoder.encode([*texts, ""], normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)[rows]


@functools.lru_cache(maxsize=1)
def load_encoder(model_name: str, device: str) -> Any:
    """On a GPU if there is one, unless `device` is "cpu". No code from the model is run."""
    try:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.util import get_device_name
    except ImportError as error:
        raise RuntimeError(
            f"The text model {model_name!r} needs this package's text extra "
            '(in a checkout: pip install ".[text]").'
        ) from error
    # A model that was fitted on a GPU must predict without one.
    is_usable = device == "cpu" or (device != "auto" and get_device_name().startswith("cuda"))
    try:
        return SentenceTransformer(
            model_name, device=device if is_usable else None, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise ValueError(
            f"The text model {model_name!r} cannot be loaded. It must be a folder that holds a "
            f"sentence-transformers model, or the name of one on the Hugging Face Hub. ({error})"
        ) from error
