"""scikit-learn's hash of strings, MurmurHash3 of their UTF-8, in ONNX's integer arithmetic.

Opset 17 has no bitwise operators. So a 32-bit word is an int64, a shift is a product or a quotient,
and XOR is looked up byte by byte.
"""

import numpy as np

from gpu_ensembles.persist.onnx.graph import Tensor

WORD = 2**32
BYTE_PLACES = 256 ** np.arange(4)
# The lowest code point that takes one, two, three and four bytes, and the first byte's high bits.
UTF8_STEPS, UTF8_LEADS = [0, 0x80, 0x800, 0x10000], [0, 0xC0, 0xE0, 0xF0]


def repeated(counts: Tensor, most: int) -> list[Tensor]:
    """Each index as often as `counts` says, and beside them 0, 1, 2... within each run."""
    return counts.rearrange("Unsqueeze", [1]).apply("Greater", np.arange(most)).nonzero(2)


def hash_spans(codes: Tensor, firsts: Tensor, ends: Tensor, n_bits: int) -> Tensor:
    """`FeatureHasher`'s column, of 2^n_bits, for each string `codes[first:end]` of code points."""
    graph, (utf8, offsets) = codes.graph, _as_utf8(codes)
    starts = offsets.take(firsts, 0)
    lengths = offsets.take(ends, 0) - starts
    n_blocks, xor = lengths / 4, _Xor(codes)
    # The four bytes from each place on, as a little-endian word.
    places = (utf8.length() + 1).arange().rearrange("Unsqueeze", [1]) + np.arange(4)
    blocks = (utf8.rearrange("Pad", [0, 4]).take(places, 0) * BYTE_PLACES).sum(1)
    scrambled = _scrambled(blocks)

    def step(state: Tensor, number: Tensor) -> Tensor:
        block = scrambled.take(starts + n_blocks.apply("Min", number) * 4, 0)
        mixed = (_rotated(xor(state, block), 13) * 5 + 0xE6546B64) % WORD
        return graph.where(n_blocks.apply("Greater", number), mixed, state, np.int64)

    state = graph.loop(n_blocks.apply("ReduceMax").apply("Max", 1), starts * 0, step)
    tail_places = graph.tensor(BYTE_PLACES, np.int64).take(lengths % 4, 0)
    state = xor(
        xor(state, _scrambled(blocks.take(starts + n_blocks * 4, 0) % tail_places)), lengths
    )
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = _times(xor(state, state / 2**shift), factor)
    signed = state - state / (WORD // 2) * WORD
    return signed.apply("Abs") % 2**n_bits


def _as_utf8(codes: Tensor) -> tuple[Tensor, Tensor]:
    """The bytes, and the offset among them of each code point and of the end."""
    graph = codes.graph
    sizes = codes.rearrange("Unsqueeze", [1]).apply("GreaterOrEqual", UTF8_STEPS)
    sizes = sizes.astype(np.int64).sum(1)
    owners, places = repeated(sizes, 4)
    last = sizes.take(owners, 0) - 1
    digits = codes.take(owners, 0) / graph.tensor(64 ** np.arange(4), np.int64).take(
        last - places, 0
    )
    leads = digits + graph.tensor(UTF8_LEADS, np.int64).take(last, 0)
    utf8 = graph.where(places.apply("Equal", 0), leads, digits % 64 + 0x80, np.int64)
    return utf8, sizes.rearrange("Pad", [1, 0]).rearrange("CumSum", 0)


class _Xor:
    def __init__(self, like: Tensor) -> None:
        table = np.bitwise_xor.outer(np.arange(256), np.arange(256))
        self._table = like.graph.tensor(table.ravel(), np.uint8)

    def __call__(self, one: Tensor, other: Tensor) -> Tensor:
        high, low = (each.rearrange("Unsqueeze", [1]) / BYTE_PLACES % 256 for each in (one, other))
        return (self._table.take(high * 256 + low, 0).astype(np.int64) * BYTE_PLACES).sum(1)


def _times(word: Tensor, factor: int) -> Tensor:
    """The factor is taken as signed, so that the product fits in an int64."""
    return word * (factor - WORD * (factor >= WORD // 2)) % WORD


def _rotated(word: Tensor, n_bits: int) -> Tensor:
    return word * 2**n_bits % WORD + word / 2 ** (32 - n_bits)


def _scrambled(block: Tensor) -> Tensor:
    return _times(_rotated(_times(block, 0xCC9E2D51), 15), 0x1B873593)
