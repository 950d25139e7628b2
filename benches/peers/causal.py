"""Fits a planted series by a VAR and ICA (`FILE LAGS LENGTH ica`), or its true latents by lingam (`... lingam`).

The file holds `x` and the true latents `z`, as documents of LENGTH rows. The matrices found are printed for scoring.
"""

import json
import sys
import time
from typing import Any

import numpy as np
from safetensors.numpy import load_file

SIGNIFICANT = 3.0


def var_then_ica(x: Any, lags: int, length: int) -> dict[str, Any]:
    """Least squares within documents, then Picard. A delayed entry is kept if it is three standard errors from zero."""
    from picard import picard

    documents = x.reshape(-1, length, x.shape[1]).astype(np.float64)
    shifted = [documents[:, lags - lag : length - lag].reshape(-1, x.shape[1]) for lag in range(lags + 1)]
    now, past = shifted[0] - shifted[0].mean(0), np.hstack([rows - rows.mean(0) for rows in shifted[1:]])
    gram = past.T @ past
    coefficients = np.linalg.solve(gram, past.T @ now).T
    whitening, rotation, _ = picard((now - past @ coefficients.T).T, random_state=0, tol=1e-4)
    unmixing = rotation @ whitening
    mixing = np.kron(np.eye(lags), np.linalg.inv(unmixing))
    delayed = unmixing @ coefficients @ mixing
    delayed *= np.abs(delayed) > SIGNIFICANT * np.sqrt(np.diag(mixing.T @ np.linalg.solve(gram, mixing)))
    by_lag = np.stack(np.hsplit(delayed, lags))
    return {"unmixing": unmixing, "instant": np.zeros_like(unmixing), "delayed": by_lag}


def var_lingam(z: Any, lags: int) -> dict[str, Any]:
    """It takes one long series, so the few windows that cross documents stay in."""
    from lingam import VARLiNGAM

    matrices = VARLiNGAM(lags=lags, criterion=None, random_state=0).fit(z - z.mean(0)).adjacency_matrices_
    return {"instant": matrices[0], "delayed": matrices[1:]}


def main() -> None:
    data, lags, length = load_file(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    start = time.perf_counter()
    found = var_then_ica(data["x"], lags, length) if sys.argv[4] == "ica" else var_lingam(data["z"], lags)
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds} | {name: np.ravel(matrix).tolist() for name, matrix in found.items()}))


if __name__ == "__main__":
    main()
