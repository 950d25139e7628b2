"""Prints each reading's verdict and its largest effect from a study's folder: `python open_results.py DIR`."""

import json
import sys
from pathlib import Path


def main() -> None:
    results = json.loads((Path(sys.argv[1]) / "results.json").read_text(encoding="utf-8"))
    rows = {(row["reading"], row["layer"]): row for row in results["gate"]}
    for reading in results["readings"]:
        peak = rows.get((reading["reading"], reading["peak"]))
        effect = f"{peak['effect']:.2f} at block {peak['layer']}" if peak else reading["reason"]
        print(f"{reading['reading']}: {reading['verdict']}, {effect}")


if __name__ == "__main__":
    main()
