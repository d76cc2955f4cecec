"""Growing trees on the CPU: depth first, a tree to a thread."""

import numpy as np

from gpu_ensembles.data.samples import Samples, class_of, row_of, weight_of
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_bits
from gpu_ensembles.device.kernels import at, compiled, inlined, signed
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.rules import GAIN_SCALE, GrowthRules, Limits
from gpu_ensembles.learners.trees.search import (
    NO_SPLIT,
    Scratch,
    best_split,
    fetch_ahead,
    impurity,
    new_scratch,
)
from gpu_ensembles.learners.trees.search_random import best_random_split
from gpu_ensembles.learners.trees.trees import Trees, probabilities_of

SECONDS_PER_ENTRY_AND_CANDIDATE = 3e-8
# An open node on the stack. Below a node of two classes, their weights are known without counting.
NODE, START, END, DEPTH, FIRST_CLASS, SECOND_CLASS, PAIR = range(7)
UNCOUNTED = -1


def grow_on_cpu(
    cpu: Cpu, bins: np.ndarray, samples: Samples, keys: np.ndarray, rules: GrowthRules
) -> Trees:
    n_classes = rules.limits.n_classes

    def grow_span(span: tuple[int, int]) -> Trees:
        offsets = samples.offsets[span[0] : span[1] + 1]
        n_entries, largest = offsets[-1] - offsets[0], np.diff(offsets).max()
        # Sized for the worst case; the pages that are never touched cost nothing.
        nodes = np.empty((2 * n_entries, 2), np.int32)
        mixed_spans = np.empty((n_entries // 2 + 1, 2), np.int64)
        node_offsets, probability_offsets = np.zeros((2, len(offsets)), np.int64)
        gains = np.zeros(bins.shape[1], np.int64)
        stack = np.empty((min(largest, LEAF * bins.shape[1]) + 2, PAIR + 1), np.int64)
        scratch = new_scratch(n_classes, largest * rules.limits.random_thresholds)
        work = stack, np.empty(largest, np.uint64), scratch, cpu.interrupted
        inputs = bins, samples.entries, offsets, keys[span[0] :], rules.column_orders, rules.limits
        _grow_trees(*inputs, *work, nodes, node_offsets, mixed_spans, probability_offsets, gains)
        weights = np.zeros((probability_offsets[-1], n_classes), np.int32)
        _weigh_spans(samples.entries, mixed_spans, weights)
        nodes = nodes[: node_offsets[-1]].copy()
        return Trees(nodes, node_offsets, probabilities_of(weights), probability_offsets, gains)

    seconds = len(samples.entries) * rules.limits.max_features * SECONDS_PER_ENTRY_AND_CANDIDATE
    return Trees.concatenate(cpu.map(grow_span, cpu.split(len(samples), seconds), seconds))


@compiled
def _weigh_spans(entries: np.ndarray, spans: np.ndarray, weights: np.ndarray) -> None:
    for leaf in range(len(weights)):
        for index in range(spans[leaf, 0], spans[leaf, 1]):
            weights[leaf, class_of(entries[index])] += weight_of(entries[index])


@inlined
def _count_classes(rows: np.ndarray, s: Scratch) -> int:
    n_slots = 0
    for index in range(len(rows)):
        label = at(class_of(rows[index]))
        if s.running[label] == 0:
            s.present[n_slots] = label
            n_slots += 1
        s.running[label] += weight_of(rows[index])
    for slot in range(n_slots):
        s.totals[slot] = s.running[s.present[slot]]
        s.running[s.present[slot]] = 0
    return n_slots


@inlined
def _partition(bins: np.ndarray, rows: np.ndarray, rule: int, spare: np.ndarray) -> int:
    """Stable, so that rows stay in memory order, and without a branch to mispredict."""
    column, threshold = at(rule >> 8), rule & 0xFF
    n_left = at(0)
    for index in range(len(rows)):
        entry = rows[index]
        fetch_ahead(bins, rows, index)
        rows[n_left] = entry
        spare[at(index) - n_left] = entry
        n_left += at(bins[at(row_of(entry)), column] <= threshold)
    for index in range(len(rows) - signed(n_left)):
        rows[n_left + at(index)] = spare[index]
    return signed(n_left)


@compiled
def _grow_trees(
    bins: np.ndarray,
    entries: np.ndarray,
    offsets: np.ndarray,
    keys: np.ndarray,
    column_orders: np.ndarray,
    limits: Limits,
    stack: np.ndarray,
    spare: np.ndarray,
    s: Scratch,
    interrupted: np.ndarray,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    mixed_spans: np.ndarray,
    probability_offsets: np.ndarray,
    gains: np.ndarray,
) -> None:
    n_nodes = n_mixed = 0
    for tree in range(len(offsets) - 1):
        root, origin = n_nodes, offsets[tree]
        n_nodes += 1
        stack[0, NODE], stack[0, START], stack[0, END] = root, origin, offsets[tree + 1]
        stack[0, DEPTH], stack[0, PAIR] = 0, UNCOUNTED
        n_open = 1
        while n_open and not interrupted[0]:
            n_open -= 1
            top = at(n_open)
            node, start, end = at(stack[top, NODE]), stack[top, START], stack[top, END]
            depth, pair = stack[top, DEPTH], stack[top, PAIR]
            rows = entries[start:end]
            if pair == UNCOUNTED:
                n_slots = _count_classes(rows, s)
            else:
                n_slots = 2
                s.present[0], s.present[1] = stack[top, FIRST_CLASS], stack[top, SECOND_CLASS]
                s.totals[0], s.totals[1] = pair & 0xFFFFFFFF, pair >> 32
            total = squares = 0
            for slot in range(n_slots):
                s.slot_of[at(s.present[slot])] = slot
                total += s.totals[slot]
                squares += s.totals[slot] * s.totals[slot]

            rule, cost, left_pair = NO_SPLIT, np.float32(0), 0
            if (
                n_slots > 1
                and depth < limits.max_depth
                and len(rows) >= 2 * limits.min_samples_leaf
            ):
                key = random_bits(keys[tree], (start - origin) << 32 | (end - origin))
                node_rows = bins, rows, key, n_slots, total, column_orders, limits, s
                if limits.random_thresholds:
                    rule, cost, left_pair = best_random_split(*node_rows)
                else:
                    rule, cost, left_pair = best_split(*node_rows)
            if rule == NO_SPLIT:
                nodes[node, RULE], nodes[node, LINK] = LEAF, s.present[0]
                if n_slots > 1:
                    nodes[node, LINK] = limits.n_classes + n_mixed - probability_offsets[tree]
                    mixed_spans[n_mixed, 0], mixed_spans[n_mixed, 1] = start, end
                    n_mixed += 1
                continue

            gain = (impurity(total, total * total - squares) - cost) * np.float32(GAIN_SCALE)
            gains[at(rule >> 8)] += max(0, signed(gain))
            nodes[node, RULE], nodes[node, LINK] = rule, n_nodes - root
            middle = start + _partition(bins, rows, rule, spare)
            # The right child goes on the stack first, so that the left one is grown first.
            for side in (1, 0):
                child, top, pair = at(n_nodes + side), at(n_open), UNCOUNTED
                if n_slots == 2:
                    pair = (s.totals[1] << 32 | s.totals[0]) - left_pair if side else left_pair
                    nodes[child, RULE] = LEAF
                    nodes[child, LINK] = s.present[at(pair >> 32 != 0)]
                stack[top, NODE], stack[top, DEPTH], stack[top, PAIR] = child, depth + 1, pair
                stack[top, START], stack[top, END] = (middle, end) if side else (start, middle)
                stack[top, FIRST_CLASS], stack[top, SECOND_CLASS] = s.present[0], s.present[1]
                # A pure child stays the leaf that was just written.
                n_open += (pair >> 32 != 0) & (pair & 0xFFFFFFFF != 0)
            n_nodes += 2
        node_offsets[tree + 1], probability_offsets[tree + 1] = n_nodes, n_mixed
