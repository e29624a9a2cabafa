"""Writes the tables of docs/tutorial.md: handwritten two-digit numbers, described by their seven-segment patterns."""

import numpy as np
import pandas as pd

from zerodiff_core.data import load_data

data = load_data("digits")
names = np.array([f"number {name}" for name in data.class_names])
pixels = pd.DataFrame(data.features.astype(int)).add_prefix("pixel ")
segments = "top", "upper right", "lower right", "bottom", "lower left", "upper left", "middle"
columns = [f"{place} {segment}" for place in ("tens", "ones") for segment in segments]
classes = pd.DataFrame(np.where(data.semantics, "yes", "no"), pd.Index(names, name="name"), columns)

pixels.assign(label=names[data.labels]).iloc[data.trainval].to_csv("features.csv", index=False)
classes.drop(index="number 97").to_csv("classes.csv")
classes.loc[["number 97"]].to_csv("more_classes.csv")
new = data.test_unseen[::10]
pixels.assign(id=[f"{name} #{row}" for row, name in enumerate(names[data.labels])]).iloc[new].to_csv(
    "new.csv", index=False
)
