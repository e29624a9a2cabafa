"""Zero-shot classification as a scikit-learn estimator."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from zerodiff_core.adaptation import UNLABELLED
from zerodiff_core.data.dataset import Dataset, Floats, Indices
from zerodiff_core.data.importing import ImportOptions, from_memory
from zerodiff_core.data.tables.classes import ClassTable, Names
from zerodiff_core.data.tables.formats import is_matrix
from zerodiff_core.data.tables.formats.arrays import texts
from zerodiff_core.data.tables.sheet import as_text
from zerodiff_core.errors import InputError, refuse, some
from zerodiff_core.evaluation.train import AUTO, recipes_for, train_one
from zerodiff_core.inference.adapting import adapt_on
from zerodiff_core.inference.inputs import Batch, Source, matrix_of, places
from zerodiff_core.inference.new_classes import with_classes
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.schema import build, leaves, setting

NUMBERS: dict[str, Any] = {"accept_sparse": True, "dtype": (np.float64, np.float32), "ensure_all_finite": "allow-nan"}


@dataclass(frozen=True)
class Parameters:
    """The estimator's, with the values that they may have."""

    folds: int = setting("", 1, 100)
    seed: int = setting("")
    device: Literal["auto", "cpu", "cuda"] = setting("")
    among: Literal["all", "seen", "unseen"] = setting("")
    new_share: float = setting("", 1e-9, 1 - 1e-9)


class ZeroShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`classes` is a file or a data frame with a row for each class. Those that `y` lacks are the unseen ones.

    X is a matrix, a data frame, or a list of images' paths or of texts. After `fit`, `metrics_` has an estimate of
    accuracy, and `notes_` says how the tables were read. `among` and `new_share` may be changed after `fit`.
    """

    def __init__(
        self,
        classes: Any = None,
        *,
        method: str = AUTO,
        preset: str = "fast",
        settings: Mapping[str, Any] | None = None,
        among: str = "all",
        new_share: float = 0.5,
        folds: int = 4,
        seed: int = 0,
        device: str = "auto",
        text_model: str = "",
        prompt: str = "",
    ) -> None:
        self.classes, self.method, self.preset, self.settings = classes, method, preset, settings
        self.among, self.new_share, self.folds, self.seed, self.device = among, new_share, folds, seed, device
        self.text_model, self.prompt = text_model, prompt

    def fit(self, X: Any, y: Any, **others: Any) -> Self:
        refuse([f"fit takes no {name}: every class counts the same, and so does each of its rows" for name in others])
        given = build(Parameters, {name: getattr(self, name) for name in leaves(Parameters)})
        if y is None:
            raise InputError("the classifier requires y to be passed, but the target y is None")
        y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            check_classification_targets(y)
        if is_matrix(X):
            X = validate_data(self, X, ensure_min_samples=2, **NUMBERS)
        labels, threads = y.tolist(), torch.get_num_threads()
        numbered = bool(labels) and type(labels[0]) in (int, float)
        with tempfile.TemporaryDirectory() as scratch:
            data = self._joined(X, y, numbered, Path(scratch))
            recipes = recipes_for(data, self.method, self.preset, self.settings or {})
            hardware = Hardware.choose(given.device, spare=threads)
            runtime = Runtime(hardware, Cache(Path(scratch)))
            try:
                model, self.metrics_ = train_one(data, recipes, runtime, 1.0, given.seed, given.folds)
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

    def unfamiliar(self, X: Any) -> NDArray[np.bool_]:
        """Which rows are unlike every class."""
        x = self._matrix(X)
        return self.model_.unfamiliar(x).numpy()

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics expect. With `among="seen"`, only those that `y` had."""
        return np.sort(self._names())

    def adapt(self, X: Any, y: Any = None) -> Self:
        """Learn from more rows, with no retraining. Those whose label is None, NaN or empty are unlabelled."""
        check_is_fitted(self)
        self.model_, self.notes_ = adapt_on(self.model_, self._labelled(X, y))
        return self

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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _table(self, y: NDArray[Any]) -> ClassTable:
        if self.classes is None:
            raise InputError("give the classifier its `classes`: a file or a data frame with a row for each")
        return ClassTable(self.classes)

    def _joined(self, X: Any, y: NDArray[Any], numbered: bool, scratch: Path) -> Dataset:
        table = self._table(y)
        if numbered:
            _check_numbers(table.names)
        options = ImportOptions(text_model=self.text_model, prompt=self.prompt)
        data, self.notes_ = from_memory(X, y, table, scratch, options)
        return data

    def _labelled(self, X: Any, y: Any) -> Iterator[tuple[Batch, Indices]]:
        """Only `y` labels a row, whatever columns X has."""
        strangers: dict[str, str] = {}
        given = None if y is None else places(texts(column_or_1d(y)), Names(self.model_.class_names), strangers)
        refuse(list(strangers.values()))
        if given is not None and len(given) != (count := X.shape[0] if hasattr(X, "shape") else len(X)):
            raise InputError(f"X has {count:,} rows, and y has {len(given):,}")
        done = 0
        for batch in Source(X).batches(self.model_):
            rows = slice(done, done := done + len(batch.x))
            yield batch, np.full(len(batch.x), UNLABELLED) if given is None else given[rows]

    def _matrix(self, X: Any) -> Floats:
        check_is_fitted(self)
        if is_matrix(X) and hasattr(self, "n_features_in_"):
            X = validate_data(self, X, reset=False, **NUMBERS)
        return matrix_of(self.model_, X)

    def _probabilities(self, X: Any) -> NDArray[np.float32]:
        x, model = self._matrix(X), self.model_
        found = torch.cat([model.probabilities(block, self.among, self.new_share) for block in model.blocks(x)])
        return np.pad(found.numpy(), [(0, 0), (model.seen if self.among == "unseen" else 0, 0)])

    def _names(self) -> NDArray[Any]:
        names = self.model_.names("seen" if self.among == "seen" else "all")
        return np.array(names).astype(int if self.model_.numbered else str)


def _check_numbers(names: Sequence[str]) -> None:
    """Answers of another type than `y` would never equal it."""
    if others := [name for name in names if not name.removeprefix("-").isdecimal()]:
        raise InputError(
            f"y holds numbers, so every class needs a whole number as its name, unlike {some(others)}. "
            "cross_val_predict numbers y when it is asked for probabilities: loop over the folds instead"
        )
