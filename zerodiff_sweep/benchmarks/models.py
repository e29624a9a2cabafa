"""A model's whole life, on a mixed table, on texts and on images. The last two download the default encoders."""

import base64
import copy
import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_sweep.benchmarks.measures import ZERODIFF, Figure, command, once, timed
from zerodiff_sweep.benchmarks.server import SERVER, served

COLOURS = {"red": (200, 30, 30), "green": (30, 170, 60), "blue": (40, 60, 210), "yellow": (230, 220, 40)}
NAMES = [f"{first} and {second}" for first, second in itertools.permutations(COLOURS, 2)]
SEEN, MOST_SENT = 8, 1000


def tables(rows: int, folder: Path) -> Iterator[Figure]:
    """Numbers with blanks, a category and a date."""
    rng, labels = np.random.default_rng(0), np.arange(rows) % SEEN
    attributes = rng.random((len(NAMES), 6))
    x = attributes[labels] @ rng.normal(size=(6, 30)) + rng.normal(size=(rows, 30))
    frame = pd.DataFrame(np.where(rng.random(x.shape) < 0.01, np.nan, x).round(4)).add_prefix("x")
    frame["site"] = rng.choice(list(COLOURS), rows)
    frame["day"] = (np.datetime64("2024-01-01") + rng.integers(0, 700, rows)).astype(str)
    frame.assign(label=np.take(NAMES, labels)).to_csv(path := folder / "samples.csv", index=False)
    classes = pd.DataFrame(attributes, pd.Index(NAMES, name="class")).add_prefix("a").reset_index()
    yield from _life(f"{rows:,} mixed rows", "--features", path, classes, frame, frame[:MOST_SENT])


def texts(rows: int, folder: Path) -> Iterator[Figure]:
    lines = [f"I would like the {NAMES[row % SEEN]} one, please, as in my order number {row}" for row in range(rows)]
    frame = pd.DataFrame({"text": lines})
    frame.assign(label=np.resize(NAMES[:SEEN], rows)).to_csv(path := folder / "samples.csv", index=False)
    yield from _life(f"{rows:,} texts", "--features", path, pd.DataFrame({"class": NAMES}), lines, frame[:MOST_SENT])


def images(count: int, folder: Path) -> Iterator[Figure]:
    rng, paths = np.random.default_rng(0), []
    for number, name in enumerate(np.resize(NAMES[:SEEN], count)):
        halves = np.repeat([COLOURS[colour] for colour in name.split(" and ")], 320, axis=0)
        paths.append(folder / "photos" / name / f"{number}.jpg")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((halves + rng.integers(-25, 25, (480, 640, 3))).astype(np.uint8)).save(paths[-1])
    sent = pd.DataFrame({"image": [base64.b64encode(path.read_bytes()).decode() for path in paths[:16]]})
    yield from _life(f"{count:,} images", "--images", folder / "photos", pd.DataFrame({"class": NAMES}), paths, sent)


def _life(size: str, flag: str, path: Path, classes: pd.DataFrame, x: Any, sent: pd.DataFrame) -> Iterator[Figure]:
    """`x` holds the samples at `path`, as Python takes them. All is set against predicting them from Python."""
    table, data, out = (path.with_name(name) for name in ("classes.csv", "data", "out"))
    classes.to_csv(table, index=False)
    model, stored = ZeroShotClassifier(classes), out / "model"
    fitting = once(partial(model.fit, x, np.resize(NAMES[:SEEN], len(x))))
    direct = timed(partial(model.predict, x)).seconds
    commands = {
        "import": ["data", "import", flag, path, "--classes", table, "--out", data],
        "train": ["train", "--data", data, "--out", out],
        "predict": ["predict", stored, path, "--out", out / "answers.csv"],
        "evaluate": ["evaluate", stored, path],
        "adapt": ["adapt", stored, path, "--out", out / "adapted"],
    }
    figure = partial(Figure, size=size, yardstick="predict in Python", seconds=direct)
    yield figure("train", "Python", cost=fitting)
    yield figure("adapt", "Python", cost=timed(lambda: copy.copy(model).adapt(x)))
    for feature, words in commands.items():
        yield figure(feature, "command", cost=command(*ZERODIFF, *words))
    share = timed(partial(model.predict, x[: len(sent)])).seconds
    yield figure("predict", SERVER, size=f"{len(sent):,} of them", cost=served(stored, sent), seconds=share)
