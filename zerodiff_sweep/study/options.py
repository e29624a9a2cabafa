"""The options of a sweep. Each is a key of a spec and, with hyphens, a flag."""

from dataclasses import dataclass
from typing import Literal

from zerodiff_core.schema import setting


@dataclass(frozen=True)
class Options:
    trials: int = setting("Search trials for each cell", 1, 100_000, default=10)
    seeds: int = setting("Seeds that confirm each cell's winner", 1, 1000, default=5)
    folds: int = setting("Class folds for validation", 1, 100, default=4)
    validation: Literal["folds", "standard"] = setting(
        "`standard` validates on the classes of the data's `val_loc`, in place of folds", default="folds"
    )
    objective: Literal["h", "t1", "ausuc"] = setting("What validation maximises: h, t1 or ausuc", default="h")
    class_splits: int = setting(
        "If not 0, repeat the study on so many draws of the unseen classes, and pool them", 0, 1000, default=0
    )
    outer_split: int = setting("If not 0, score on this split of `trainval` in place of the test rows", default=0)
    adapt: bool = setting("Also score each model after it has adapted on unlabelled test rows", default=False)
    minutes: float = setting("If not 0, end the search early enough to confirm every cell in this time", default=0)
    stall_minutes: float = setting(
        "A run fails if a plug-in makes no progress for this long. 0 means 10, or less under a short `minutes`",
        high=1_000_000,
        default=0,
    )
    sampler: Literal["gp", "tpe", "qmc", "random", "nsgaii", "nsgaiii", "grid", "bruteforce"] = setting(
        "Optuna's sampler of this name: gp, tpe, qmc, random, nsgaii, nsgaiii, grid or bruteforce", default="gp"
    )
    prune: bool = setting("Stop a trial between folds when it trails its cell's leader on them", default=True)
    reuse: bool = setting("Share stage results between trials, cells and studies", default=True)
    cache_gb: float = setting("Size limit of the stage cache", default=10)
    device: Literal["auto", "cpu", "cuda"] = setting("`auto` takes a GPU if there is one", default="auto")
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "Of matrix products. `auto` takes bfloat16 if the hardware has it", default="auto"
    )
    threads: int = setting("Threads for each worker", 1, 1024, default=1)
    workers: int = setting("Runs at a time; 0 fills the cores or the GPUs", 0, 1024, default=0)
    runs_per_gpu: int = setting("Most runs that share one GPU", 1, 100, default=4)

    @property
    def fold_count(self) -> int:
        """As `class_folds` takes it, where 0 stands for the standard validation classes."""
        return self.folds if self.validation == "folds" else 0

    @property
    def protocol(self) -> dict[str, object]:
        """What all cells of a sweep must share."""
        shared = {name: getattr(self, name) for name in ("outer_split", "validation", "objective")}
        return shared | {"folds": self.fold_count or 1, "redrawn": self.class_splits > 0}
