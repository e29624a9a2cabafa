"""`zerodiff data fetch`: the public benchmark."""

import shutil
import zipfile
from pathlib import Path

import pooch

from zerodiff_core.limits import within
from zerodiff_core.runtime.files import new_folder, undamaged


def fetch_xlsa17(url: str, folder: Path) -> list[Path]:
    """Returns the data sets' folders. Its makers publish no checksum, so only the zip's own are checked."""
    pooch.get_logger().setLevel("WARNING")
    with new_folder(folder) as draft:
        archive = Path(pooch.retrieve(url, None, "download.zip", draft, progressbar=True))
        with undamaged(Path(archive.name), f". It came from {url}"), zipfile.ZipFile(archive) as opened:
            within(url, "bytes in an archive", sum(member.file_size for member in opened.infolist()))
            opened.extractall(draft / ".all")  # it keeps every member inside that folder, and makes no links
            found = sorted(path.parent for path in (draft / ".all").rglob("res101.mat"))
            if not found:
                raise ValueError("it has no res101.mat")
            for each in found:
                each.rename(draft / each.name.lstrip("."))
        archive.unlink()
        shutil.rmtree(draft / ".all", ignore_errors=True)
    return sorted(folder.iterdir())
