"""Installed outside the checkout, in a folder with spaces and accents in its name."""

import os
import re
import shutil
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests import toys
from tests.sweep.harness import end, free_port, wait_for

ROOT = Path(__file__).parents[2]
# The libraries are this environment's, since installing them again takes minutes.
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
ALONE = ["--no-deps", "--no-build-isolation", "--no-index"]


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.glob("zerodiff_*/**/*") if p.is_file()}


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a git checkout")
def test_a_wheel_and_a_git_url_give_the_same_program_and_it_works(tmp_path):
    folder, source = tmp_path / "mes données é", tmp_path / "source"
    tracked = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    ).splitlines()
    for name in filter(lambda name: (ROOT / name).exists(), tracked):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    for words in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm all"):
        subprocess.run(["git", *words.split()], cwd=source, check=True)
    subprocess.run([*PIP, "wheel", *ALONE, "-w", tmp_path, source], check=True)
    for name, what in (("wheel", next(tmp_path.glob("*.whl"))), ("git", f"git+{source.as_uri()}")):
        subprocess.run([*PIP, "install", *ALONE, "--no-compile", "--target", folder / name, what], check=True)
    assert files(folder / "wheel") == files(folder / "git")

    env = os.environ | {"PYTHONPATH": str(folder / "git"), "XDG_CACHE_HOME": str(folder / "cache")}
    zerodiff, options = [sys.executable, folder / "git" / "bin" / "zerodiff"], {"cwd": folder, "env": env, "text": True}
    where = [sys.executable, "-c", "from zerodiff_sweep.shipped import STUDIES; print(STUDIES)"]
    assert subprocess.check_output(where, **options).startswith(str(folder))
    toys.write(folder / "toy", toys.xlsa_files(data := toys.dataset()))
    np.save(folder / "new.npy", data.features)
    for words in (
        "sweep limited_data --data toy --methods closed_form --ratios 1 --trials 1 --seeds 1 --folds 1 --workers 1",
        "train --data toy --method closed_form --out one",
        "predict one/model new.npy --out answers.csv",
    ):
        subprocess.run([*zerodiff, *words.split()], check=True, **options)
    assert (folder / "answers.csv").read_text().count("class 29") >= toys.TEST_ROWS - 1
    assert (folder / "runs/limited_data/figures/tsne-toy.pdf").exists()
    port = free_port()
    command = [*zerodiff, "ui", "runs/limited_data", "--port", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, **options)

    def experiment():
        assert server.poll() is None
        with suppress(OSError):
            return urllib.request.urlopen(
                f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get?experiment_id=1&{token}"
            ).read()

    try:
        token = re.search(r"token=\w+", server.stdout.readline())[0]
        assert b"closed" in wait_for(experiment)
    finally:
        end(server)
