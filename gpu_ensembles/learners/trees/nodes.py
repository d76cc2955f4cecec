"""The layout of a tree node; `trees.cuh` has the same.

A node is two int32. A split is (column << 8 | threshold, its left child), and the right child
follows the left; rows go left when `bin <= threshold`. A leaf is (LEAF, outcome), as no split
needs threshold 255. An outcome is a class, or for a mixed leaf n_classes + its row of
`probabilities`.
"""

RULE, LINK = 0, 1
LEAF = 255
