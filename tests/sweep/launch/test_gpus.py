"""Shares of GPUs, which Ray schedules whether or not the cards exist."""

import json
import math
import sys

import pytest

from tests.sweep import harness
from zerodiff_core.errors import InputError
from zerodiff_sweep.launch import cluster
from zerodiff_sweep.launch.site import Capacity, Node
from zerodiff_sweep.study.options import Options


@pytest.mark.parametrize(
    ("nodes", "options", "workers", "sharers"),
    [
        ([Node(16, 2), Node(64, 0)], {}, 8, 4),
        ([Node(16, 2), Node(64, 0)], {"device": "cpu"}, 80, 0),
        ([Node(4, 2)], {}, 4, 2),
        ([Node(4, 1)] * 3, {"threads": 4, "workers": 50}, 3, 1),
        ([Node(8, 1)], {"workers": 2}, 2, 2),
    ],
)
def test_capacity(nodes, options, workers, sharers):
    capacity = Capacity.of(nodes, Options(**options))
    assert (capacity.workers, capacity.sharers) == (workers, sharers)


@pytest.mark.parametrize(
    ("nodes", "options"), [([Node(8, 0)], {"device": "cuda"}), ([Node(4, 1)], {"threads": 5}), ([], {})]
)
def test_a_request_that_can_never_be_met_is_refused(nodes, options):
    with pytest.raises(InputError, match="a run needs"):
        Capacity.of(nodes, Options(**options))


def test_a_sweep_whose_workers_never_return_ends(monkeypatch):
    site, joined = object.__new__(cluster.Cluster), [Node(1, 0)]
    monkeypatch.setattr(cluster, "_joined", lambda: joined)
    site.worker_seen = -math.inf
    site.watch()
    joined.clear()
    site.watch()
    site.worker_seen -= 60 * cluster.WORKER_MINUTES
    with pytest.raises(OSError, match="no worker came in 30 minutes"):
        site.watch()


# A Ray of two declared cards, on which trial 0 needs a whole one. Each attempt notes its card under the driver's lock.
PROGRAM = """
import functools, json, os, sys, time
from zerodiff_sweep.launch.local_ray import local_ray

os.environ["RAY_OVERRIDE_RESOURCES"] = '{"GPU": 2}'
with local_ray(4, 0, 0):
    import ray, torch
    from zerodiff_sweep.scheduling import driver
    from zerodiff_sweep.scheduling import worker
    from zerodiff_sweep import cli

    class Hungry(worker.Worker):
        def search(self, run, reporter):
            with self.link.claim("notes"), (self.folder / "notes").open("a") as notes:
                share = ray.get_runtime_context().get_assigned_resources()["GPU"]
                start = time.time()
                time.sleep(0.2)
                card = os.environ["CUDA_VISIBLE_DEVICES"]
                print(json.dumps([run.trial, share, card, start, time.time()]), file=notes)
            while len((self.folder / "notes").read_text().splitlines()) < 4:
                time.sleep(0.1)
            if run.trial == 0 and share < 1:
                raise torch.OutOfMemoryError("CUDA out of memory")
            super().search(run, reporter)

    driver.sweep = functools.partial(driver.sweep, kind=Hungry)
    os.environ["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
    sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.mark.slow
@pytest.mark.long
def test_trials_share_cards_and_one_out_of_memory_gets_a_whole_card(make_sweep, monkeypatch):
    monkeypatch.setattr(harness, "ZERODIFF", [sys.executable, "-c", PROGRAM])
    sweep = make_sweep(device="auto", workers=0, seeds=1)
    assert "4 workers" in sweep.run()
    sweep.assert_done(trials=4, seeds=1)
    trials, shares, cards, starts, ends = zip(*map(json.loads, (sweep.out / "notes").open()), strict=True)
    assert (sorted(cards[:4]), shares, trials[4:]) == (["0", "0", "1", "1"], (0.5, 0.5, 0.5, 0.5, 1), (0,))
    assert all(end <= start for end, start in zip(ends, starts[1:], strict=False))
