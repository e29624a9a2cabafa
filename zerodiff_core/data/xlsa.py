"""Reads a folder in the xlsa17 layout, and finds all its faults in one pass."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zerodiff_core.data.dataset import Dataset, Floats, Indices
from zerodiff_core.data.matfile import read_mat
from zerodiff_core.errors import InputError, some
from zerodiff_core.limits import within

URL = "https://datasets.d2.mpi-inf.mpg.de/xian/xlsa17.zip"
XLSA17 = f"it is in xlsa17.zip, from {URL}, which `zerodiff data fetch xlsa17` gets"
SOURCES = {
    "res101.mat": XLSA17,
    "att_splits.mat": XLSA17,
    "sent_splits.mat": "CUB's is in https://github.com/Hanzy1996/CE-GZSL",
}
# Of val_loc only the classes are read: in most releases its rows include test rows.
SPLITS = ("trainval_loc", "test_seen_loc", "test_unseen_loc")


def read_xlsa(folder: Path, semantics_name: str, with_features: bool = True) -> Dataset:
    reader = _Reader(folder)
    splits_file = f"{semantics_name}_splits.mat"
    features_file = "ce_ce.mat" if reader.has("ce_ce.mat") else "res101.mat"
    wanted = ["labels", "features"] if with_features and features_file == "res101.mat" else ["labels"]
    reader.open("res101.mat", *wanted)
    reader.open(splits_file, "att", *SPLITS, optional=("allclasses_names", "val_loc"))
    for file in ("ce_ce.mat", "con_paco.mat"):
        if with_features and reader.has(file):
            reader.open(file, "features")

    labels = reader.indices("res101.mat", "labels", None)
    rows = None if labels is None else len(labels)
    features = reader.matrix(features_file, "features", rows, "labels", by_column=features_file == "res101.mat")
    if not with_features:
        features = np.empty((rows or 0, 0), np.float32)
    representations = reader.matrix("con_paco.mat", "features", rows, "labels", by_column=False)
    classes = None if labels is None else int(labels.max()) + 1
    semantics = reader.matrix(splits_file, "att", classes, "classes", by_column=True, spare=True)
    names = reader.class_names(splits_file, semantics)
    splits = {name: found for name in SPLITS if (found := reader.indices(splits_file, name, rows)) is not None}
    reader.check_splits(splits_file, splits, labels)
    subsets = reader.subsets(splits.get("trainval_loc"))
    if reader.faults or labels is None or features is None or semantics is None:
        raise InputError(*reader.faults)
    within(folder, "classes", len(semantics))
    return Dataset(
        folder.name,
        semantics_name,
        features,
        labels,
        semantics,
        names,
        splits["trainval_loc"],
        splits["test_seen_loc"],
        splits["test_unseen_loc"],
        representations,
        subsets,
        fine_tuned=with_features and (features_file == "ce_ce.mat" or representations is not None),
        validation_classes=_validation_classes(reader.variables.get((splits_file, "val_loc")), labels),
    )


def image_files(folder: Path) -> list[str]:
    """Each row's image, by the path that it had on its maker's machine."""
    reader = _Reader(folder)
    reader.open("res101.mat", optional=("image_files",))
    paths = reader.variables.get(("res101.mat", "image_files"))
    if paths is None:
        raise InputError(*reader.faults or [f"{folder / 'res101.mat'}: has no variable `image_files`"])
    return [str(path).strip() for path in paths.ravel()]


def _validation_classes(rows: NDArray[Any] | None, labels: Indices) -> tuple[int, ...]:
    """None where the rows are missing or broken, since most sweeps do without them."""
    if rows is None or rows.dtype.kind not in "uif" or not np.isin(rows, np.arange(1, len(labels) + 1)).all():
        return ()
    return tuple(np.unique(labels[rows.astype(np.int64) - 1]).tolist())


def _some(numbers: NDArray[Any]) -> str:
    return some([f"{n:.10g}" for n in numbers], 3)


class _Reader:
    """A method returns None for what is missing or too broken to check further. Messages count from 1."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths = {path.name.lower(): path for path in folder.iterdir()}
        self.variables: dict[tuple[str, str], NDArray[Any]] = {}
        self.faults: list[str] = []

    def has(self, file: str) -> bool:
        return file.lower() in self.paths

    def fault(self, file: str, text: str) -> None:
        self.faults.append(f"{self.folder / file}: {text}")

    def open(self, file: str, *numeric: str, optional: tuple[str, ...] = ()) -> None:
        if not self.has(file):
            others = [name.removesuffix("_splits.mat") for name in sorted(self.paths) if name.endswith("_splits.mat")]
            hints = [SOURCES[file]] if file in SOURCES else []
            if file.endswith("_splits.mat") and others:
                hints.append(f"the folder has the semantics {', '.join(others)}, chosen as FOLDER:{others[0]}")
            return self.fault(file, "; ".join(["missing", *hints]))
        try:
            found = read_mat(self.paths[file.lower()], [*numeric, *optional])
        except InputError as error:
            return self.fault(file, str(error))
        except Exception as error:  # scipy and h5py raise a dozen types for damaged files
            return self.fault(file, f"not a readable MATLAB file ({error})")
        for name in numeric:
            if name not in found:
                self.fault(file, f"has no variable `{name}`")
            elif found[name].dtype.kind not in "buif" or not found[name].size:
                self.fault(file, f"`{name}` is empty, or is not a dense array of numbers")
                del found[name]
        self.variables |= {(file, name): value for name, value in found.items()}

    def indices(self, file: str, name: str, limit: int | None) -> Indices | None:
        raw = self.variables.get((file, name))
        if raw is None:
            return None
        if raw.size != max(raw.shape):
            self.fault(file, f"`{name}` should be a list of numbers, but has the shape {raw.shape}")
            return None
        values = raw.ravel().astype(np.float64)
        bad = ~((values >= 1) & (values <= (limit or 2**31)) & (values == values.round()))
        if bad.any():
            allowed = f"from 1 to {limit:,}" if limit else "from 1 up"
            self.fault(file, f"`{name}` is out of range: it holds {_some(values[bad])}, not whole numbers {allowed}")
            return None
        return values.astype(np.int64) - 1

    def matrix(
        self, file: str, name: str, count: int | None, of: str, by_column: bool, spare: bool = False
    ) -> Floats | None:
        """A row for each of `count` items (or more, if `spare`), however the file has it turned."""
        raw = self.variables.pop((file, name), None)
        if raw is None:
            return None
        usual = raw.T if by_column else raw
        turned = count is not None and len(usual) != count and len(usual.T) == count
        with np.errstate(over="ignore"):
            matrix = np.ascontiguousarray(usual.T if turned else usual, np.float32)
        miscounted = count and (len(matrix) < count or (len(matrix) > count and not spare))
        if matrix.ndim != 2 or miscounted:
            self.fault(file, f"sizes disagree: `{name}` has the shape {raw.shape}, but there are {count} {of}")
        item = "class" if of == "classes" else "sample"
        matrix = matrix.reshape(len(matrix), -1)
        bad = np.flatnonzero(~np.isfinite(matrix).all(1))
        if len(bad):
            self.fault(file, f"`{name}` has NaN or infinite values, for {item} {_some(bad + 1)}")
        if item == "class" and not matrix.any(1).all():
            bad = np.flatnonzero(~matrix.any(1))
            self.fault(file, f"`{name}` is all zeros for class {_some(bad + 1)}, and so describes nothing")
        elif (matrix == matrix[0]).all():
            self.fault(file, f"`{name}` is the same for every {item}")
        return matrix

    def class_names(self, file: str, semantics: Floats | None) -> tuple[str, ...]:
        if semantics is None:
            return ()
        names = self.variables.get((file, "allclasses_names"), np.arange(len(semantics)) + 1).ravel()
        if len(names) != len(semantics):
            self.fault(file, f"sizes disagree: {len(names)} class names, but `att` has {len(semantics)} classes")
        return tuple(str(name).strip() for name in names)

    def check_splits(self, file: str, splits: dict[str, Indices], labels: Indices | None) -> None:
        for name, rows in splits.items():
            self.check_repeats(file, name, rows)
        for first, second in itertools.combinations(splits, 2):
            both = np.intersect1d(splits[first], splits[second])
            if len(both):
                self.fault(file, f"`{first}` and `{second}` overlap, in sample {_some(both + 1)}")
        if labels is None or "trainval_loc" not in splits:
            return
        seen = labels[splits["trainval_loc"]]
        bad = np.intersect1d(labels[splits.get("test_unseen_loc", [])], seen)
        if len(bad):
            self.fault(file, f"class {_some(bad + 1)} of `test_unseen_loc` has training samples, so is not unseen")
        bad = np.setdiff1d(labels[splits.get("test_seen_loc", [])], seen)
        if len(bad):
            self.fault(file, f"class {_some(bad + 1)} of `test_seen_loc` has no training samples, so is not seen")

    def check_repeats(self, file: str, name: str, rows: Indices) -> None:
        values, counts = np.unique(rows, return_counts=True)
        if (counts > 1).any():
            self.fault(file, f"`{name}` repeats {_some(values[counts > 1] + 1)}")

    def subsets(self, trainval: Indices | None) -> dict[float, Indices]:
        """The authors' limited-data files hold positions in `trainval_loc`, not sample numbers."""
        found = {}
        for file in sorted(self.paths):
            if match := re.fullmatch(r"split_(\d+)percent\.mat", file):
                self.open(file, "trainval_loc")
                positions = self.indices(file, "trainval_loc", None if trainval is None else len(trainval))
                if positions is not None and trainval is not None:
                    self.check_repeats(file, "trainval_loc", positions)
                    found[int(match[1]) / 100] = trainval[positions]
        return found
