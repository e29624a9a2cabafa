"""Zero-shot classification as a scikit-learn estimator."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.images import ImageFiles
from zerodiff_core.data.importing import join_images
from zerodiff_core.data.tables.attributes import TEXT_MODEL
from zerodiff_core.data.tables.classes import ClassTable, Names
from zerodiff_core.data.tables.joining import Rows, join
from zerodiff_core.data.tables.samples import Samples
from zerodiff_core.data.tables.sheet import as_text
from zerodiff_core.errors import InputError, some
from zerodiff_core.evaluation.train import train_one
from zerodiff_core.inference.new_classes import with_classes
from zerodiff_core.inference.predictions import finite_rows, matrix_of
from zerodiff_core.limits import matrix_within
from zerodiff_core.methods.plugin import name_and_source
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.methods.trial_run import check_interface
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.schema import build, leaves, setting


@dataclass(frozen=True)
class Parameters:
    """The estimator's, with the values that they may have."""

    folds: int = setting("", 1, 100)
    seed: int = setting("")
    device: Literal["auto", "cpu", "cuda"] = setting("")
    among: Literal["all", "unseen"] = setting("")


class ZeroShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`classes` is a file or a data frame with a row for each class. Those that `y` lacks are the unseen ones.

    X is an array, a data frame, or a list of images' paths. After `fit`, `metrics_` has an estimate of accuracy, and
    `notes_` says how the classes were read. `among` may be changed after `fit`.
    """

    def __init__(
        self,
        classes: Any = None,
        *,
        method: str = "zerodiff",
        preset: str = "fast",
        settings: Mapping[str, Any] | None = None,
        among: str = "all",
        folds: int = 4,
        seed: int = 0,
        device: str = "auto",
        text_model: str = TEXT_MODEL,
    ) -> None:
        self.classes, self.method, self.preset, self.settings, self.among = classes, method, preset, settings, among
        self.folds, self.seed, self.device, self.text_model = folds, seed, device, text_model

    def fit(self, X: Any, y: Any) -> Self:
        if self.classes is None:
            raise InputError("give the classifier its `classes`: a file or a data frame with a row for each")
        given = build(Parameters, {name: getattr(self, name) for name in leaves(Parameters)})
        name, source = name_and_source(self.method)
        with tempfile.TemporaryDirectory() as scratch:
            data = self._joined(X, labels := np.ravel(y).tolist(), Path(scratch))
            if numbered := type(labels[0]) in (int, float):
                _check_numbers(data.class_names)
            recipe = Recipe.of(name, self.preset, "", self.settings or {}, {}, source, images=bool(data.images))
            if source:
                check_interface(recipe)
            threads = torch.get_num_threads()
            runtime = Runtime(
                Hardware.choose(given.device, threads=threads if data.images else 1), Cache(Path(scratch))
            )
            try:
                model, self.metrics_ = train_one(data, recipe, runtime, 1.0, given.seed, given.folds, lambda _: None)
            finally:
                torch.set_num_threads(threads)
                torch.set_flush_denormal(False)
        index = Names(model.class_names)
        spelt = {index.find(as_text(each)): as_text(each) if numbered else str(each) for each in dict.fromkeys(labels)}
        names = [spelt.get(at, name) for at, name in enumerate(model.class_names)]
        self.model_ = replace(model, class_names=names, numbered=numbered)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """[rows, `classes_`]. With `among="unseen"`, the seen classes have 0."""
        return self._probabilities(X)[:, self._names().argsort()]

    def predict(self, X: Any) -> NDArray[Any]:
        best = self._probabilities(X).argmax(1)  # in the model's order, which breaks ties as the command does
        return self._names()[best]

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics expect."""
        return np.sort(self._names())

    def add_classes(self, classes: Any) -> Self:
        """Add the table's classes, or describe known ones anew, with no retraining."""
        check_is_fitted(self)
        model, notes = with_classes(self.model_, classes)
        if model.numbered:
            _check_numbers(model.class_names)
        self.model_, self.notes_ = model, notes
        return self

    def save(self, folder: str | Path) -> None:
        check_is_fitted(self)
        self.model_.save(folder)

    @classmethod
    def load(cls, folder: str | Path, **parameters: Any) -> Self:
        """Any model of `save`, `zerodiff train` or a sweep."""
        loaded = cls(**parameters)
        loaded.model_ = Predictor.load(folder, loaded.method)
        return loaded

    def _probabilities(self, X: Any) -> NDArray[np.float32]:
        check_is_fitted(self)
        found = self.model_.probabilities(matrix_of(self.model_, X), self.among).numpy()
        return np.pad(found, [(0, 0), (len(self.model_.class_names) - found.shape[1], 0)])

    def _names(self) -> NDArray[Any]:
        return np.array(self.model_.class_names).astype(int if self.model_.numbered else str)

    def _joined(self, X: Any, y: list[Any], scratch: Path) -> Dataset:
        table, labels = ClassTable(self.classes), list(map(as_text, y))
        if len(X) != len(labels) or not labels:
            raise InputError(f"X has {len(X):,} rows, and y has {len(labels):,}")
        if not hasattr(X, "columns") and isinstance(next(iter(X)), str | os.PathLike):
            data, self.notes_ = join_images(ImageFiles.listed(X), labels, [], table, scratch, self.text_model)
            return data
        columns: list[str] = []
        splits: list[str] = []
        if hasattr(X, "columns"):
            samples = Samples(Path("X"), list(map(str, X.columns)))
            splits = list(map(as_text, X.iloc[:, samples.roles["split"]])) if "split" in samples.roles else []
            X, columns = X.iloc[:, samples.features], [samples.header[i] for i in samples.features]
        matrix_within("X", *(x := finite_rows(X)).shape)
        data, _, self.notes_ = join(
            Rows("X", x, labels, splits, lambda row, column: f"{column} {row}", columns), table, self.text_model
        )
        return data


def _check_numbers(names: Sequence[str]) -> None:
    """Answers of another type than `y` would never equal it."""
    if others := [name for name in names if not name.removeprefix("-").isdecimal()]:
        raise InputError(f"y holds numbers, so every class needs a whole number as its name, unlike {some(others)}")
