"""Folds texts and splits them into words, as `data/free_text/tokens.py` does.

No standard operator takes a string apart, so a text comes as a row of code points. The graph holds
Unicode's tables, which are made by the functions that Python applies.
"""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.free_text.tokens import MARK, OWN_CHARACTER, fold
from gpu_ensembles.data.parsing.text import flags
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.persist.onnx.graph import Tensor
from gpu_ensembles.persist.onnx.hashing import repeated

BLANK = ord(" ")
IS_LETTER, IS_SPACE, IS_OWN, IS_MARK = range(N_KINDS := 4)
# Most blocks of so many code points have the same properties, and are stored once.
BLOCK = 256


class Words(NamedTuple):
    """Word k is `codes[firsts[k]:ends[k]]`, in row `rows[k]`. `owners` has each code's word."""

    codes: Tensor
    owners: Tensor
    firsts: Tensor
    ends: Tensor
    rows: Tensor


class _Unicode(NamedTuple):
    """The code points that folding changes, with what they become, and every one's properties."""

    changed: np.ndarray
    replacements: list[str]
    blocks: np.ndarray  # of N_KINDS * combining class + kind
    block_numbers: np.ndarray


@cache
def _unicode() -> _Unicode:
    # No string holds a surrogate.
    letters = ["x" if 0xD800 <= code < 0xE000 else chr(code) for code in range(sys.maxunicode + 1)]
    characters = pa.array(letters)
    folded = fold(characters)
    changed = np.flatnonzero(flags(pc.not_equal(folded, characters)))
    masks = [pc.match_substring_regex(characters, pattern) for pattern in (OWN_CHARACTER, MARK)]
    masks.append(pc.utf8_is_space(characters))
    kinds = np.select(list(map(flags, masks)), [IS_OWN, IS_MARK, IS_SPACE], IS_LETTER)
    properties = N_KINDS * np.array(list(map(unicodedata.combining, letters))) + kinds
    blocks, numbers = np.unique(properties.reshape(-1, BLOCK), axis=0, return_inverse=True)
    return _Unicode(changed, folded.take(changed).to_pylist(), blocks.ravel(), numbers.ravel())


def split_words(texts: Tensor) -> Words:
    """`texts` is [row, place], padded with zeros. One more row has words, so no vector is empty."""
    graph = texts.graph
    texts = (
        texts.apply("Clip", 0, sys.maxunicode)
        .astype(np.int64)
        .rearrange("Pad", [0, 0, 0, 1], BLANK)
    )
    rows, places = texts.apply("Greater", 0).nonzero(2)
    width = graph.add("Shape", [texts], np.int64, start=1)
    codes = texts.reshape(-1).take(rows * width + places, 0).apply("Concat", list(b"x x "), axis=0)
    rows = rows.apply("Concat", texts.length() + [0] * 4, axis=0)
    codes, kinds, sources = _folded(codes)

    # The last character is a space, and so the index -1 does no harm.
    is_space, is_mark = (
        kinds.apply("Equal", kind).astype(np.int64) for kind in (IS_SPACE, IS_MARK)
    )
    is_base = is_mark * -1 + 1
    bases = kinds.take(is_base.nonzero(1)[0], 0)
    base_before = bases.take(is_base.rearrange("CumSum", 0, exclusive=1) - 1, 0)
    breaks = (
        is_space.take(kinds.length().arange() - 1, 0)
        + kinds.apply("Equal", IS_OWN)
        + is_base * base_before.apply("Equal", IS_OWN)
    )
    (kept,) = is_space.apply("Equal", 0).nonzero(1)
    is_first = breaks.take(kept, 0).apply("Min", 1)
    (firsts,) = is_first.nonzero(1)
    ends = firsts.rearrange("Slice", [1], [sys.maxsize]).apply("Concat", kept.length(), axis=0)
    rows = rows.take(sources.take(kept.take(firsts, 0), 0), 0)
    return Words(codes.take(kept, 0), is_first.rearrange("CumSum", 0) - 1, firsts, ends, rows)


def _folded(codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The folded code points, their kinds, and for each the position of one that it comes from."""
    graph, unicode = codes.graph, _unicode()

    def look_up(table: object, indices: Tensor) -> Tensor:
        return graph.tensor(table, np.int32).take(indices, 0).astype(np.int64)

    # The last entry stands for a code point that stays as it is.
    replacements = [*unicode.replacements, "\0"]
    sizes, entries = np.array(list(map(len, replacements))), codes.index_in(unicode.changed)
    sources, places = repeated(look_up(sizes, entries), sizes.max())
    starts = look_up(offsets_of(sizes), entries.take(sources, 0))
    new = look_up(list(map(ord, "".join(replacements))), starts + places)
    codes = graph.where(new.apply("Equal", 0), codes.take(sources, 0), new, np.int64)
    blocks = look_up(unicode.block_numbers, codes / BLOCK)
    properties = look_up(unicode.blocks, blocks * BLOCK + codes % BLOCK)
    # Normalisation sorts each run of accents by their combining classes, which are below 256.
    classes = properties / N_KINDS
    runs = classes.apply("Equal", 0).astype(np.int64).rearrange("CumSum", 0)
    order = (runs * 256 + classes).argsort()
    return codes.take(order, 0), properties.take(order, 0) % N_KINDS, sources
