"""Specs and templates live at the top of a checkout, and inside this package in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE.parent if (_PACKAGE.parent / "sweeps" / "limited_data.yaml").exists() else _PACKAGE / "shipped"
STUDIES = _ROOT / "sweeps"
TEMPLATES = _ROOT / "dashboards" / "templates"
