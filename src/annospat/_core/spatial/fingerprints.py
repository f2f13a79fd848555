"""Tell whether an image still has the same cells."""

import numpy as np


def fingerprints(
    xy: np.ndarray, image: np.ndarray, n_images: int, labels: np.ndarray, salts: np.ndarray
) -> np.ndarray:
    """Hash each image's positions and labels, whatever the order of its cells. `salts` has one per label."""
    sums = np.zeros(n_images, np.uint64)
    for start in range(0, len(xy), 1 << 16):
        part = slice(start, start + (1 << 16))
        # Single precision, so that storing the positions that way changes nothing.
        bits = np.ascontiguousarray(xy[part], np.float32).view(np.uint64).ravel() ^ salts.take(labels[part])
        for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
            bits *= np.uint64(factor)
            bits ^= bits >> np.uint64(32)
        np.add.at(sums, image[part], bits)
    return sums.view(np.int64)
