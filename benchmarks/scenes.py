"""Inputs that the benchmarks of the CPU and of the GPU share."""

import numpy as np


def clustered_boxes(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Twenty boxes around each object, on an image that grows with their number, and scores."""
    centres = rng.uniform(0, 60 * n**0.5, (n // 20, 2)).repeat(20, 0) + rng.normal(0, 3, (n, 2))
    sizes = rng.uniform(40, 120, (n // 20, 2)).repeat(20, 0) * rng.uniform(0.9, 1.1, (n, 2))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)
    return boxes, (rng.permutation(n) + 1).astype(np.float32) / n
