"""The folder of an imported data set: JSON, safetensors, and zips of any images."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.image_store import ImageStore
from zerodiff_core.data.splits import without_leaks
from zerodiff_core.errors import InputError
from zerodiff_core.limits import matrix_within, within
from zerodiff_core.runtime.files import check_format, undamaged, write_json
from zerodiff_core.runtime.keys import digest

FORMAT = 2
DESCRIPTION, ARRAYS = "dataset.json", "arrays.safetensors"
STORED = "features", "labels", "semantics", "trainval", "test_seen", "test_unseen"
LISTED = "class_names", "columns", "sampleless"
SINCE_FORMAT_2: dict[str, Any] = {"reading": [], "texts": [], "text_model": "", "class_texts": [], "prompt": ""}


def write_imported(data: Dataset, folder: Path) -> None:
    safetensors.numpy.save_file({name: getattr(data, name) for name in STORED}, folder / ARRAYS)
    described = {
        name: getattr(data, name) for name in (*LISTED, *SINCE_FORMAT_2, "semantics_name", "attributes", "hashes")
    }
    images = data.images and {name: value for name, value in vars(data.images).items() if name != "folder"}
    described |= {"images": images, "subsets": {str(ratio): rows.tolist() for ratio, rows in data.subsets.items()}}
    write_json(folder / DESCRIPTION, {"format": FORMAT, "checksum": digest(described)} | described)
    shutil.copymode(folder / DESCRIPTION, folder / ARRAYS)  # safetensors would let only its owner read it


def read_imported(folder: Path, semantics_name: str) -> Dataset:
    with undamaged(folder, ". Import it again"):
        described = json.loads((folder / DESCRIPTION).read_bytes())
        check_format(folder, described.pop("format"), FORMAT)
        if described.pop("checksum") != digest(described):
            raise ValueError("its description is not what was imported")
        if semantics_name not in ("att", described["semantics_name"]):
            raise InputError(f"{folder} has the semantics it was imported with, and none called {semantics_name}")
        arrays = safetensors.numpy.load_file(folder / ARRAYS)
        matrix_within(folder, *arrays["features"].shape)
        within(folder, "classes", len(arrays["semantics"]))
        fields: dict[str, Any] = {name: arrays[name] for name in STORED}
        fields.update({name: tuple(described[name]) for name in LISTED})
        fields.update({name: described.get(name, absent) for name, absent in SINCE_FORMAT_2.items()})
        fields.update(texts=tuple(fields["texts"]), class_texts=tuple(map(tuple, fields["class_texts"])))
        data = Dataset(
            name=folder.name,
            semantics_name=described["semantics_name"],
            attributes=described["attributes"],
            images=described["images"] and ImageStore(folder, **described["images"]),
            subsets={float(ratio): np.array(rows, np.int64) for ratio, rows in described["subsets"].items()},
            **fields,
        )
        if data.hashes != described["hashes"]:
            raise ValueError("its content is not what was imported")
        if data.images:
            data.images.check()
        return without_leaks(data)  # earlier releases stored them as test rows
