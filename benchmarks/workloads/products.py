"""Matrix products and factorings, which spend their time in hand-written kernels."""

import numpy as np

random = np.random.default_rng(0)
for kind in ("f8", "f4", "c16"):
    matrix = random.random((700, 700)).astype(kind)
    for _ in range(8):
        matrix @ matrix
        matrix @ matrix[0]
    np.linalg.inv(matrix)
