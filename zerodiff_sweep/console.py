"""The terminal. Users' text stays text in it."""

from rich.console import Console

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
