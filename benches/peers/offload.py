"""Transformers with every weight offloaded to disk. All prompts go as one batch, so each weight is read once."""

import json
import sys
import time
from pathlib import Path

import torch
import transformers
from memory import peak_gigabytes


def main() -> None:
    folder = Path(sys.argv[1])
    ids = torch.tensor(json.loads((folder / "prompts.json").read_text(encoding="utf-8")))
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(
        folder, dtype=torch.float32, device_map={"": "disk"}, offload_folder=folder / "offload"
    )
    model.norm = torch.nn.Identity()
    with torch.inference_mode():
        start = time.perf_counter()
        states = model(input_ids=ids, use_cache=False).last_hidden_state.mean(1)
        seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "gigabytes": peak_gigabytes(), "states": states.flatten().tolist()}))


if __name__ == "__main__":
    main()
