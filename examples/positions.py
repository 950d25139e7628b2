"""From a DataFrame to a plot of each author's positions: `python positions.py PASSAGES.csv MODEL PLOT.png`."""

import sys

import matplotlib.pyplot as plt
import pandas as pd

import dissensus

table, model, plot = sys.argv[1:]
passages = pd.read_csv(table)  # With the columns question, author, stance and text.
found = dissensus.study(passages, model=model, readings=["forced"])
print(found.headline)

positions = pd.DataFrame(found.positions)
for stance, own in positions.groupby("stance"):
    plt.scatter(own.position, own.author, label=stance, alpha=0.6)
plt.xlabel("Position on the axis, in standard deviations")
plt.title(f"The axis's test: {positions.axis_verdict[0]}")
plt.legend(title="Labelled")
plt.savefig(plot, bbox_inches="tight")
