"""Specs and templates live at the top of a checkout, and inside this package in a wheel."""

import hashlib
import shutil
from functools import cache
from pathlib import Path

from zerodiff_core import __version__

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE.parent if (_PACKAGE.parent / "sweeps" / "limited_data.yaml").exists() else _PACKAGE / "shipped"
STUDIES = _ROOT / "sweeps"
TEMPLATES = _ROOT / "dashboards" / "templates"
PACKAGES = _PACKAGE.with_name("zerodiff_core"), _PACKAGE


def copy_program(folder: Path) -> None:
    """In a wheel's layout."""
    places = {package: folder / package.name for package in PACKAGES}
    places |= {path: places[_PACKAGE] / "shipped" / path.relative_to(_ROOT) for path in (STUDIES, TEMPLATES)}
    for source, place in places.items():
        shutil.copytree(source, place, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)


@cache
def code_version() -> str:
    """The release, and a hash of the source, which is the same in a checkout, a wheel and on a cluster."""
    files = [path for package in PACKAGES for kind in ("py", "yaml") for path in sorted(package.rglob(f"*.{kind}"))]
    own = [path for path in files if not path.is_relative_to(_PACKAGE / "shipped")] + sorted(TEMPLATES.iterdir())
    return f"{__version__}+{hashlib.sha256(b''.join(map(Path.read_bytes, own))).hexdigest()[:10]}"
