"""Runs a dictionary with SAELens (`FOLDER encode`) or trains a transcoder with sparsify (`FILE train`), on the CPU.

Only the dictionary's own work is timed: the activations are ready in memory and no language model runs.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

BATCH_SIZES = (128, 256, 512, 1024, 2048)
TRAINING_BATCH, FEATURES, K = 2048, 8192, 32


def encode(folder: Path) -> dict[str, Any]:
    from sae_lens import SAE

    dictionary, x = SAE.load_from_disk(folder), load_file(folder / "x.safetensors")["x"]

    def timed(batch: int) -> tuple[float, int, list[float]]:
        start = time.perf_counter()
        reconstruction = torch.cat([dictionary(rows) for rows in x.split(batch)])
        return time.perf_counter() - start, batch, reconstruction[:8].flatten().tolist()

    with torch.inference_mode():
        dictionary(x[: BATCH_SIZES[0]])
        best = min(timed(batch) for batch in BATCH_SIZES)[1]
        seconds, _, reconstruction = min(timed(best) for _ in range(3))
    return {"seconds": seconds, "batch": best, "reconstruction": reconstruction}


def train_once(data: dict[str, Tensor], name: str) -> dict[str, Any]:
    """Follows sparsify's Trainer, which cannot be given activations without a language model."""
    from schedulefree import ScheduleFreeWrapper
    from sparsify import SparseCoder, SparseCoderConfig, TrainConfig
    from sparsify.sign_sgd import SignSGD
    from transformers import get_linear_schedule_with_warmup

    batches = list(zip(data["x"].split(TRAINING_BATCH), data["y"].split(TRAINING_BATCH), strict=True))
    torch.manual_seed(0)
    coder = SparseCoder(data["x"].shape[1], SparseCoderConfig(transcode=True, num_latents=FEATURES, k=K))
    coder.encoder.bias.data = -batches[0][0].mean(0) @ coder.encoder.weight.data.T
    coder.b_dec.data = batches[0][1].mean(0)

    scale, schedule = (2**14 / FEATURES) ** 0.5, None
    if name == "signum":
        optimiser = ScheduleFreeWrapper(SignSGD(coder.parameters(), lr=5e-3 * scale), momentum=0.95)
        optimiser.train()
    else:
        optimiser = torch.optim.Adam(coder.parameters(), lr=2e-4 * scale)
        warm_up = TrainConfig.lr_warmup_steps if len(batches) >= TrainConfig.lr_warmup_steps else len(batches) // 10
        schedule = get_linear_schedule_with_warmup(optimiser, warm_up, len(batches))

    seconds = []
    for x, y in batches:
        start = time.perf_counter()
        # The auxiliary losses are off by default.
        coder(x, y).fvu.backward()
        optimiser.step()
        optimiser.zero_grad()
        if schedule is not None:
            schedule.step()
        seconds.append(time.perf_counter() - start)

    if name == "signum":
        # Moves to the averaged weights, which are the ones the Trainer saves.
        optimiser.eval()
    with torch.no_grad():
        predicted = torch.cat([coder(x).sae_out for x in data["held_x"].split(TRAINING_BATCH)])
    held = data["held_y"].double()
    explained = 1 - (held - predicted).square().sum() / (held - held.mean(0)).square().sum()
    return {"optimiser": name, "seconds_per_step": statistics.median(seconds), "variance_explained": explained.item()}


def train(file: Path) -> dict[str, Any]:
    # Read on import. The Triton decoder needs a GPU.
    os.environ["SPARSIFY_DISABLE_TRITON"] = "1"
    data = load_file(file)
    return {"runs": [train_once(data, name) for name in ("signum", "adam")]}


def main() -> None:
    work = {"encode": encode, "train": train}[sys.argv[2]]
    print(json.dumps(work(Path(sys.argv[1]))))


if __name__ == "__main__":
    main()
