"""The bar of downloads and of encoding."""

from typing import Any

from tqdm import tqdm


class ProgressBar(tqdm):  # type: ignore[misc]
    """Shown in a terminal, once the work has taken a second. What is found in a cache shows none."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)  # the hub's client names its own bars
        super().__init__(*arguments, **options | {"disable": None, "delay": 1, "leave": False})
