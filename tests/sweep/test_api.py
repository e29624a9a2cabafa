"""`zerodiff_sweep.sweep`. The confinement tests call it with Ray and MLflow already imported."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from zerodiff_core.errors import InputError
from zerodiff_sweep import api, cli, sweep


def test_importing_it_is_light_and_leaves_the_collector_alone():
    program = """
import gc, sys
before = gc.get_threshold()
from zerodiff_sweep import cli, sweep
assert gc.get_threshold() == before and not {"torch", "pandas", "ray", "mlflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_unknown_option_gets_a_suggestion():
    with pytest.raises(InputError, match="unknown option 'trails': did you mean trials"):
        sweep("limited_data", trails=1)


def test_python_values_become_the_commands_options(monkeypatch, tmp_path):
    given = []
    monkeypatch.setattr(api, "_run", lambda arguments, _: (given.extend(arguments), (1, [cli.INCOMPLETE]))[1])
    settings = {"dfg": {"lr": 1e-4, "critics": ["adv", "rep"]}}
    with pytest.warns(UserWarning, match="some runs or cells failed"):
        done = sweep(
            tmp_path / "a.yaml", data=[tmp_path, "b,c"], ratios=np.array([1, 0.1]), set=settings, out=tmp_path,
            prune=False, dry_run=True, cluster=False, seeds=None,
        )  # fmt: skip
    args = cli._parser().parse_args(given)
    assert (args.study, args.data, args.ratios) == (str(tmp_path / "a.yaml"), [str(tmp_path), "b,c"], "1.0,0.1")
    assert args.set == [("dfg.lr", "0.0001"), ("dfg.critics", "adv,rep")]
    assert (args.prune, args.dry_run, args.cluster, args.seeds) == ("False", True, None, None)
    assert not done.succeeded and done.folder == tmp_path


@pytest.mark.slow
def test_bad_input_raises_with_every_fault():
    with pytest.raises(InputError) as caught:
        sweep("limited_data", set={"dfg.lrr": 1, "dfg.hiden": 1})
    assert [fault.rpartition(" ")[2] for fault in caught.value.args] == ["dfg.lr?", "dfg.hidden?"]


@pytest.mark.slow
def test_it_returns_the_tables_and_leaves_its_caller_alone(make_sweep, capsys):
    toy = make_sweep(trials=2, methods=["closed_form", "zerodiff"])
    toy.run_here()
    before = dict(os.environ), signal.getsignal(signal.SIGTERM)
    done = sweep(toy.folder / "study.yaml", out=toy.out, cache=toy.folder / "cache")
    assert before == (dict(os.environ), signal.getsignal(signal.SIGTERM))
    assert done.succeeded and done.folder == toy.out and "closed_form" in capsys.readouterr().out
    assert done.results.h.tolist() == [float(row["h"]) for row in toy.rows("results.csv")]
    assert done.trials.run_id.tolist() == [row["run_id"] for row in toy.rows("trials.csv")]
    assert set(done.comparisons.against) == {"closed_form", "zerodiff"}
