"""Matches the atoms `a` and `b` of a file as the paper's code does: one dense product, and SciPy's solver."""

import json
import sys
import time

from safetensors.torch import load_file
from scipy.optimize import linear_sum_assignment
from torch.nn.functional import normalize


def main() -> None:
    atoms = load_file(sys.argv[1])
    start = time.perf_counter()
    cosines = (normalize(atoms["a"]) @ normalize(atoms["b"]).T).abs_().numpy()
    multiplied = time.perf_counter()
    rows, columns = linear_sum_assignment(cosines, maximize=True)
    solved = time.perf_counter()
    mcc = float(cosines[rows, columns].mean(dtype="float64"))
    print(json.dumps({"product": multiplied - start, "solver": solved - multiplied, "mcc": mcc}))


if __name__ == "__main__":
    main()
