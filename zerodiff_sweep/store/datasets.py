"""Data sets in S3."""

import re
from dataclasses import replace
from pathlib import Path

from platformdirs import user_cache_path

from zerodiff_core.data import DATA_FILES, load_data, locate
from zerodiff_core.data.dataset import Dataset
from zerodiff_core.errors import InputError
from zerodiff_core.runtime.keys import digest
from zerodiff_sweep.store.bucket import SCHEME, Bucket


def open_data(reference: str) -> Dataset:
    """As `load_data`, and also from `s3://bucket/folder[:SEMANTICS]`, through a copy that is kept."""
    if not reference.lower().startswith(SCHEME):
        return load_data(reference)
    address, colon, semantics = reference[len(SCHEME) :].partition(":")
    bucket = Bucket.at(SCHEME + address)
    bucket.check(write=False)
    files = {key: entry["ETag"] for key, entry in bucket.listing(deep=False).items() if re.fullmatch(DATA_FILES, key)}
    if not files:
        raise InputError(f"{bucket} holds no data set")
    folder = user_cache_path("zerodiff") / "data" / digest(str(bucket), files) / Path(str(bucket)).name
    for key in files:
        if not (folder / key).exists():
            bucket.download(key, folder / key)
    return load_data(f"{folder}{colon}{semantics}")


def absolute(reference: str) -> str:
    """The same data, from any working folder."""
    if reference == "digits" or reference.lower().startswith(SCHEME):
        return reference
    folder, semantics = locate(reference)
    return str(folder) if semantics == "att" else f"{folder}:{semantics}"


def at_hand(data: Dataset) -> Dataset:
    """Images do not travel with a data set, so a node that lacks their files fetches them."""
    if not data.images or data.images.folder.exists():
        return data
    images = open_data(data.reference).images
    if not images or images.hash != data.images.hash:
        raise InputError(f"{data.reference} has other images on this node")
    return replace(data, images=images, whole=data.whole and replace(data.whole, images=images))


def share_data(reference: str, bucket: Bucket) -> str:
    """A reference to the same data that any node can open. A folder is uploaded once."""
    if reference == "digits" or reference.lower().startswith(SCHEME):
        return reference
    folder, semantics = locate(reference)
    paths = sorted(path for path in folder.iterdir() if re.fullmatch(DATA_FILES, path.name))
    place = bucket / digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]) / folder.name
    there = place.listing()
    for path in paths:
        if path.name not in there:  # an object is whole or absent, and the place changes with the files
            place.upload(path.name, path)
    return f"{place}:{semantics}"
