"""The images of an imported data set: their files' own bytes, in zips that are small enough to send anywhere."""

import bisect
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from zerodiff_core.runtime.files import undamaged

ZIP_BYTES = 200_000_000


@dataclass(frozen=True)
class ImageStore:
    folder: Path
    starts: list[int]  # the first row in each zip
    side: int  # the median length of the short side
    hash: str

    def path(self, start: int) -> Path:
        return self.folder / f"images-{start}.zip"

    def read(self, row: int) -> bytes:
        path = self.path(self.starts[bisect.bisect(self.starts, row) - 1])
        with undamaged(path):
            return _opened(path, self.hash).read(str(row))

    def checksums(self) -> list[int]:
        """Each image's CRC, which the zips list without any image being read."""
        return [each.CRC for start in self.starts for each in _opened(self.path(start), self.hash).infolist()]

    def check(self) -> None:
        for start in self.starts:
            self.read(start)


def pack(folder: Path, contents: Iterable[bytes]) -> list[int]:
    """Write the zips, and return their `starts`."""
    images, size = ImageStore(folder, [], 0, ""), ZIP_BYTES
    archive = None
    for row, content in enumerate(contents):
        if archive is None or size >= ZIP_BYTES:
            if archive:
                archive.close()
            images.starts.append(row)
            archive, size = zipfile.ZipFile(images.path(row), "w"), 0
        archive.writestr(zipfile.ZipInfo(str(row)), content)
        size += len(content)
    if archive:
        archive.close()
    return images.starts


@lru_cache(maxsize=128)
def _opened(path: Path, _hash: str) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)
