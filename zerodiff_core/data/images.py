"""Image files: finding them in a folder or a zip, and reading them as a viewer shows them."""

import glob
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageCms, ImageOps

from zerodiff_core.errors import InputError, refuse
from zerodiff_core.limits import within

FORMATS = "JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM"  # Pillow hands some others to outside programs
IMAGE_ENDINGS = ".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"
NO_IMAGES = ".txt", ".csv", ".tsv", ".xlsx", ".json", ".xml", ".md", ".db", ".ini", ".mat"
AT_A_TIME = 64
SRGB = ImageCms.createProfile("sRGB")


@dataclass(frozen=True)
class ImageFiles:
    names: Sequence[str]
    read: Callable[[str], bytes]

    @classmethod
    def at(cls, path: Path) -> ImageFiles:
        """All that could be an image in a folder or a zip, or one file."""
        if path.is_dir():
            sizes = {file.relative_to(path).as_posix(): file.stat().st_size for file in _files(path)}
            read = _reader(path)
        elif path.suffix.lower() == ".zip":
            try:
                archive = zipfile.ZipFile(path)
            except (OSError, zipfile.BadZipFile) as error:
                raise InputError(f"{path} is not a readable zip ({error})") from None
            sizes, read = {f.filename: f.file_size for f in archive.infolist() if not f.is_dir()}, archive.read
        elif path.is_file():
            sizes, read = {path.name: path.stat().st_size}, _reader(path.parent)
        else:
            raise InputError(f"{path} does not exist")
        names = sorted(filter(_could_be_an_image, sizes))
        if not names:
            raise InputError(f"{path} holds no images")
        within(path, "rows", len(names))
        largest = max(names, key=sizes.__getitem__)
        within(largest, "bytes in an image", sizes[largest])
        return cls(names, read)

    @classmethod
    def listed(cls, paths: Iterable[str | Path]) -> ImageFiles:
        return cls([str(path) for path in paths], _reader(Path()))

    def map[T](self, use: Callable[[bytes], T]) -> Iterator[list[T]]:
        """`use` on each file, some at a time. After an unreadable one, it only goes on to list the others."""

        def attempt(name: str) -> T | InputError:
            try:
                content = self.read(name)
                within(name, "bytes in an image", len(content))
                return use(content)
            except Exception as error:  # Pillow and zipfile raise a dozen types for damaged files
                cause = "it is in no format that we read" if isinstance(error, Image.UnidentifiedImageError) else error
                return InputError(f"{name} is not a readable image ({cause})")

        faults: list[str] = []
        with ThreadPoolExecutor() as pool:
            for start in range(0, len(self.names), AT_A_TIME):
                results = list(pool.map(attempt, self.names[start : start + AT_A_TIME]))
                faults += [str(each) for each in results if isinstance(each, InputError)]
                if not faults:
                    yield [each for each in results if not isinstance(each, InputError)]
        refuse(faults)


def shown(content: bytes, side: int = 0) -> Image.Image:
    """Upright, in sRGB, and on white where it is transparent. A large JPEG may be decoded at no less than `side`."""
    image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    if side:
        image.draft(None, (side, side))
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # Pillow would clip these to 0..255
        values = np.asarray(image)
        usual_whites = (4095, 65535) if ";16" in image.mode else (1, 255, 4095, 65535)  # cameras fill 12 bits
        white = min((each for each in usual_whites if each >= values.max()), default=values.max())
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    profile = image.info.get("icc_profile")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # viewers ignore a profile that is broken, or is for other channels
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), SRGB, outputMode="RGB") or image
    return image.convert("RGB")


def _files(folder: Path) -> list[Path]:
    """Class folders are often links, which `rglob` does not follow."""
    names = glob.iglob("**", root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / name for name in names if (folder / name).is_file()]


def _reader(folder: Path) -> Callable[[str], bytes]:
    return lambda name: (folder / name).read_bytes()


def _could_be_an_image(name: str) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() not in NO_IMAGES and not any(part.startswith((".", "__MACOSX")) for part in path.parts)
