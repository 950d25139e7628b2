"""Times the module on a study's readings, and then TransformerLens and nnsight on the same, all in this one process."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from nnsight import TransformersModel
from readings import BATCH_SIZES, Forward, Keep, load_transformer_lens, read
from torch import Tensor

import dissensus


def load_nnsight(name: str, blocks: int, dtype: torch.dtype) -> Forward:
    model = TransformersModel(name, task="text-generation", dispatch=True, dtype=dtype)

    def forward(ids: Tensor, keep: Keep) -> None:
        with model.trace({"input_ids": ids, "attention_mask": torch.ones_like(ids)}, use_cache=False) as tracer:
            for block in range(blocks):
                keep(model.model.layers[block].output)
            tracer.stop()

    return forward


def timed(work: Callable[[], Tensor]) -> tuple[float, Tensor]:
    start = time.perf_counter()
    states = work()
    return time.perf_counter() - start, states


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    transformers.logging.disable_progress_bar()
    dissensus.show_progress(None)
    model, blocks = dissensus.Model(work["model"], device="cpu", dtype="f32"), work["last_block"] + 1
    sites = [f"blocks.{block}.hook_resid_post" for block in range(blocks)]
    runs = [timed(lambda: model.capture(work["ids"], sites, pool="last")[sites[-1]]) for _ in range(work["runs"])]
    seconds = {"module": min(seconds for seconds, _ in runs)}
    for name, load in {"TransformerLens": load_transformer_lens, "nnsight": load_nnsight}.items():
        forward = load(work["model"], blocks, torch.float32)
        with torch.no_grad():
            found = [timed(partial(read, forward, None, work, batch)) for batch in BATCH_SIZES[1:]]
        torch.testing.assert_close(found[0][1][:, -1], runs[0][1], atol=1e-2, rtol=1e-3)
        seconds[name] = min(seconds for seconds, _ in found)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
