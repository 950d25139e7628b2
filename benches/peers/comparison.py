"""The comparison in vectorised NumPy: the adjustment, the flips, the maximum statistic and the intervals."""

import json
import sys
import timeit

import numpy as np
from safetensors.numpy import load_file

FLIPS = 9_999


def compare(pairs: np.ndarray, controls: np.ndarray, gaps: np.ndarray) -> dict[str, np.ndarray]:
    """Pairs stand question by question, and all weigh the same."""
    question, different, first, second = pairs.T
    starts = np.flatnonzero(np.diff(question, prepend=-1))
    sizes = np.diff(starts, append=len(question))

    def centred(x: np.ndarray) -> np.ndarray:
        return x - (np.add.reduceat(x, starts) / sizes[:, None])[question]

    _, pairing = np.unique(np.minimum(first, second) * 1000 + np.maximum(first, second), return_inverse=True)
    x = centred(np.hstack([controls, np.eye(pairing.max() + 1)[pairing, 1:]]))
    whiten = np.linalg.inv(np.linalg.cholesky(x.T @ x))
    contrast, left = centred(different[:, None].astype(float)), centred(gaps)
    contrast -= x @ (whiten.T @ (whiten @ (x.T @ contrast)))
    left -= x @ (whiten.T @ (whiten @ (x.T @ left)))

    scores = np.add.reduceat(left * contrast, starts) / np.sqrt(np.einsum("ij,ij->j", left, left) / len(left))
    information = np.add.reduceat(contrast[:, 0] ** 2, starts)
    overlap = np.add.reduceat(x * contrast, starts) @ whiten.T
    signs = 1.0 - 2.0 * np.random.default_rng(0).integers(2, size=(FLIPS + 1, len(starts)), dtype=np.int8)
    signs[0] = 1
    stretch = (1 - ((signs @ overlap) ** 2).sum(1) / information.sum()) ** -0.5
    sums, flipped = (signs @ scores) * stretch[:, None], (signs @ information) * stretch
    statistic = sums / np.linalg.norm(scores, axis=0)
    return {
        "effects": sums[0] / flipped[0],
        "p": (sums >= sums[0]).mean(0),
        "p_adjusted": (statistic.max(1)[:, None] >= statistic[0]).mean(0),
        "ci": np.quantile((sums[0] - sums[1:]) / (flipped[0] - flipped[1:, None]), [0.025, 0.975], axis=0),
    }


def main() -> None:
    data = load_file(sys.argv[1])
    arguments = data["pairs"].astype(int), data["controls"].astype(float), data["gaps"].astype(float)
    seconds = min(timeit.repeat(lambda: compare(*arguments), number=1, repeat=5))
    print(json.dumps({"seconds": seconds, "effects": compare(*arguments)["effects"].tolist()}))


if __name__ == "__main__":
    main()
