"""Refits a study's effects from its pairs.csv with statsmodels, and checks them against results.json.

python examples/refit.py target/demo
"""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
import statsmodels.formula.api as smf


def refit(pairs: pd.DataFrame, gap: str, measures: list[str], by_author: bool) -> float:
    author_terms = ["C(author_pairing)"]
    if by_author:
        authors = pd.get_dummies(pairs.author_a, dtype=float).add(
            pd.get_dummies(pairs.author_b, dtype=float), fill_value=0
        )
        authors.columns = [f"author_{index}" for index in range(authors.shape[1])]
        pairs, author_terms = pairs.join(authors), list(authors.columns)
    controls = " + ".join(
        ["C(question)", "C(recurring_pairing)", *(f"Q({name!r})" for name in measures), *author_terms]
    )
    coefficient = smf.wls(f"{gap} ~ different + {controls}", pairs, weights=pairs.weight).fit().params["different"]
    left = smf.wls(f"{gap} ~ {controls}", pairs, weights=pairs.weight).fit().resid
    return float(coefficient / ((pairs.weight * left**2).sum() / pairs.weight.sum()) ** 0.5)


def main(folder: Path) -> None:
    # Some controls repeat others, which leaves the coefficient of `different` as it is.
    warnings.filterwarnings("ignore", message="The design matrix is rank-deficient")
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    pairs = pd.read_csv(folder / "pairs.csv", keep_default_na=False).query("weight > 0")
    pairs["recurring_pairing"] = pairs.get("recurring_pairing", 0)
    by_author = results["design"]["author_effects"] == "author"
    # Length, wording, the sides, and the terms of any columns that the study controls for.
    measures = [row["name"] for row in results["design"]["matching"]["balance"]]
    differences = [
        refit(pairs, f"gap_{row['reading']}_{row['layer']}", measures, by_author) - row["effect"]
        for row in results["gate"]
    ]
    largest = pd.Series(differences).abs().max(skipna=False)
    print(f"{len(results['gate'])} effects refitted; the largest difference is {largest:.1e}")
    sys.exit(0 if largest < 1e-6 else 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
