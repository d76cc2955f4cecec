"""The layout of a tree node; `trees.cuh` has the same.

A node is two int32: a rule and a link. A split is (column << 8 | threshold, its left child), and
the right child follows the left; rows go left when `bin <= threshold`. A leaf's rule is LEAF, as
no split needs threshold 255, and its link says where its value is: see `Trees` and `ScoreTrees`.
"""

RULE, LINK = 0, 1
LEAF = 255
# A tree of scores has at most so many leaves, so that a byte names one.
MAX_SCORE_LEAVES = 256
