"""Fits or reads a Jacobian lens with TransformerLens, as a careful user would. Loading is not timed.

fit MODEL IDS.json OUT.safetensors
read MODEL LENS.pt IDS.json OUT.safetensors
"""

import json
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from memory import peak_gigabytes
from safetensors.torch import save_file
from torch import Tensor
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.tools.analysis import JacobianLens

DIM_BATCH = 8  # The fastest of 1 to 16 on a CPU, though from 2 up they differ by only a few percent.
TOP = 10
READS = 2


def load(name: str) -> Any:
    model = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32).eval()
    # Brings the mapped weights into memory before the clock starts.
    with torch.no_grad():
        model(torch.ones(1, 8, dtype=torch.long))
    return model


def load_ids(path: str) -> Tensor:
    return torch.tensor([json.loads(Path(path).read_text(encoding="utf-8"))])


def fit(name: str, source: str, target: str) -> dict[str, float]:
    model, ids = load(name), load_ids(source)
    # The fit takes only text, and decoding then encoding need not give the same ids.
    with patch.object(model, "to_tokens", return_value=ids):
        start = time.perf_counter()
        lens = JacobianLens.fit(
            model, [""], corpus="benchmark", dim_batch=DIM_BATCH, max_seq_len=ids.shape[1], show_progress=False
        )
        seconds = time.perf_counter() - start
    save_file({f"J.{layer}": matrix for layer, matrix in lens.jacobians.items()}, target)
    return {"seconds": seconds}


def read(name: str, path: str, source: str, target: str) -> dict[str, float]:
    model, lens, ids = load(name), JacobianLens.load(path), load_ids(source)
    times = []
    for _ in range(READS):
        start = time.perf_counter()
        # The last block is among these, and stands for the model's own output.
        top = lens.readout(model, ids, top_k=TOP).lens_topk_indices
        times.append(time.perf_counter() - start)
    save_file({"top": torch.stack([top[layer] for layer in sorted(top)], 1)}, target)
    return {"seconds": min(times), "peak_gb": peak_gigabytes()}


def main() -> None:
    transformers.logging.disable_progress_bar()
    task, *arguments = sys.argv[1:]
    print(json.dumps(fit(*arguments) if task == "fit" else read(*arguments)))


if __name__ == "__main__":
    main()
