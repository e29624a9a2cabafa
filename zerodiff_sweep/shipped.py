"""Specs and templates live at the top of a checkout, and inside this package in a wheel."""

import shutil
from pathlib import Path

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
