"""Saving a large state costs a training little time, and one copy of it in memory."""

import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import torch

from zerodiff_core.runtime.cache import Cache
from zerodiff_core.stages import resume_state
from zerodiff_core.stages.resume_state import ResumeState

PROGRAM = """
import re, sys, torch
from pathlib import Path
from tests import toys
from zerodiff_core.stages.resume_state import ResumeState

peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
state = {str(n): torch.ones(25_000_000) for n in range(10)}
before, resume = peak(), ResumeState("dfg-key", toys.runtime(Path(sys.argv[1]), resume_seconds=0))
for _ in range(2):
    resume.offer(lambda: state)
resume.wait()
print(peak() - before, sum(path.stat().st_size for path in Path(sys.argv[1]).glob("stages/*")))
resume.drop()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_saving_a_gigabyte_takes_one_more_copy_in_memory(tmp_path):
    grown, saved = map(int, subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path]).split())
    assert saved > 1e9 and grown < 1.1e9


def test_training_goes_on_during_a_save_and_the_saved_values_stay_as_they_were(runtime, monkeypatch):
    trained_on, put, weights = threading.Event(), Cache.put, torch.zeros(3)
    monkeypatch.setattr(Cache, "put", lambda *arguments: trained_on.wait(10) and put(*arguments))
    resume = ResumeState("dfg-key", runtime)
    resume.due = 0
    for _ in range(2):  # the second finds the first under way
        resume.offer(lambda: {"weights": weights})
        weights.add_(1)
    trained_on.set()
    resume.wait()
    assert resume.load()["weights"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("seconds_a_save", [0.1, 5, 60])
def test_saves_take_under_a_twentieth_of_a_run_however_slow_they_are(runtime, monkeypatch, seconds_a_save):
    clock, saves = SimpleNamespace(now=0), []
    monkeypatch.setattr(resume_state, "time", SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: 0))

    def state():
        saves.append(seconds_a_save)
        clock.now += seconds_a_save
        return {"weights": torch.zeros(1)}

    resume = ResumeState("dfg-key", runtime)
    while clock.now < 7200:
        clock.now += 10
        resume.offer(state)
        resume.wait()
    assert len(saves) >= 4 and sum(saves) < 0.05 * clock.now
