"""Which MLflow run stands for each of a sweep's runs, and which state MLflow has of it."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote


def tracking_uri(folder: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_uri(folder)


def embedded_uri(folder: Path, name: str = "mlflow.db") -> str:
    return f"sqlite:///{quote(str(folder / name))}"


class RunIndex:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "tracking.db"

    def experiment(self) -> tuple[str, str] | None:
        """Its id, and its time of creation, which tells one store's experiment from another's."""
        return next(iter(self._query("SELECT id, created FROM experiment")), None)

    def is_of_embedded_store(self) -> bool:
        """And not of a server that was set earlier, or of a store that has since been replaced."""
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.path.with_name("mlflow.db"), timeout=30)) as db:
            found = db.execute("SELECT experiment_id, creation_time FROM experiments WHERE lifecycle_stage = 'active'")
            return self.experiment() in [tuple(map(str, row)) for row in found]
        return False

    def runs(self) -> dict[str, tuple[str, str]]:
        return {run: (mlflow_id, state) for run, mlflow_id, state in self._query("SELECT * FROM runs")}

    def standings(self) -> dict[str, str]:
        """A hash of the standing that MLflow was last given, by MLflow's id of the run."""
        return dict(self._query("SELECT * FROM standings"))

    def note_standing(self, mlflow_id: str, standing: str) -> None:
        self._query("REPLACE INTO standings VALUES (?, ?)", mlflow_id, standing)

    def forget_standings(self) -> None:
        self._query("DELETE FROM standings")

    def follow(self, experiment: tuple[str, str]) -> None:
        """Forget all runs if they went to another experiment."""
        if experiment != self.experiment():
            self._query("DELETE FROM runs")
            self.forget_standings()
            self._query("REPLACE INTO experiment VALUES (0, ?, ?)", *experiment)

    def note(self, run: str, mlflow_id: str, state: str) -> None:
        self._query("REPLACE INTO runs VALUES (?, ?, ?)", run, mlflow_id, state)

    def _query(self, statement: str, *values: str) -> list[Any]:
        try:
            return self._run(statement, values)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise
            self.path.unlink()  # MLflow's runs are found again by their tags
            return self._run(statement, values)

    def _run(self, statement: str, values: tuple[str, ...]) -> list[Any]:
        with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS experiment (one PRIMARY KEY, id TEXT, created TEXT)")
            db.execute("CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, mlflow_id TEXT, state TEXT)")
            db.execute("CREATE TABLE IF NOT EXISTS standings (mlflow_id TEXT PRIMARY KEY, standing TEXT)")
            return db.execute(statement, values).fetchall()
