"""Specs, bad input, and the commands that need no Ray."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import toys
from tests.sweep.harness import ZERODIFF
from zerodiff_core.errors import InputError
from zerodiff_core.methods import find_method
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.schema import leaves
from zerodiff_sweep.cli import main
from zerodiff_sweep.report.results import interval
from zerodiff_sweep.report.tables import Table, as_csv
from zerodiff_sweep.study.spec import load_spec, parse_spec

ROOT = Path(__file__).parents[3]
SETTINGS = leaves(find_method("zerodiff").schema)
TINY = [argument for name, value in toys.TINY.items() for argument in ("--set", f"{name}={value}")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set dfg.mutual.wieght=1", "unknown setting 'dfg.mutual.wieght': did you mean dfg.mutual.weight?"),
        ("--set n_syn=5", "did you mean synthesis.n_syn?"),
        ("--set dfg.lr=fast", "dfg.lr must be a number of at least 0, not 'fast'"),
        ("--set dfg.lr=nan", "dfg.lr must be a number"),
        ("--set dfg.batch=1.5", "dfg.batch must be a whole number"),
        ("--set classifier.kind=cosin", "did you mean cosine?"),
        ("--set generators=dfg", "D_rep needs r"),
        ("--set drg.critics=rep", "drg.critics cannot hold rep"),
        ("--preset papre", "did you mean paper?"),
        ("--methods zerodif", "did you mean zerodiff?"),
        ("--ratios 1,30", "such as 0.3 or 30%, not '30'"),
        ("--ratios 0.01", "digits at 1% keeps only one row a class"),
        ("--trials 0", "trials must be a whole number from 1 to 100000"),
        ("--folds 80", "75 classes to train on, and validation needs at least 80"),
        ("--set extractor.epochs=3", "extractor.epochs is for images"),
        ("--methods zerodiff++ --set dfg.critics=adv", "need adv and diff"),
        ("--data nowhere", "nowhere is not a folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, capsys, options, message):
    assert main(["sweep", "limited_data", "--out", str(tmp_path / "out"), *options.split()]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trails: 3", "did you mean trials?"),
        ("space: {dfg.lrr: [1]}", "did you mean dfg.lr?"),
        ("space: {dfg.lr: {low: 0, high: 1, log: true}}", "low > 0 with log"),
        ("space: {synthesis.n_syn: {low: 1, high: 9}}", "must be a list of values"),
        ("space: {generators: ['drg,dfg', dfg]}", "D_rep needs r"),
        ("methods: {mine: {sett: {}}}", "did you mean set?"),
        ("[1, 2]", "must be a mapping"),
        ("a: [", "not valid YAML"),
        ("trials: 2\ntrials: 3", "the key trials is there twice"),
        ("title: 2020-13-45", "not valid YAML"),
        ("vary: {dfg.lr: [1, fast]}", "dfg.lr must be a number"),
        ("vary: {dfg.lr: [1, 2]}\nlabels: {dfg.rl: rate}", "labels names dfg.rl, which is not under `vary`"),
        ("probes: [tsen]", "did you mean tsne?"),
        ("against: zerodif", "did you mean zerodiff?"),
    ],
)
def test_a_bad_spec_is_refused(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_spec(str(tmp_path / "study.yaml"), {})


@pytest.mark.slow
def test_the_script_refuses_a_misspelt_setting_before_the_platform_is_imported():
    command = [sys.executable, "-X", "importtime", ROOT / "sweeps" / "limited_data.py", "--set", "dfg.hiden=3"]
    result = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 2 and "did you mean dfg.hidden?" in result.stderr
    assert "yaml" in imported and not imported & {"ray", "mlflow", "optuna"}


def test_a_folder_with_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "results.csv").write_text("mine")
    assert main(["sweep", "limited_data", "--out", str(tmp_path)]) == main(["status", str(tmp_path)]) == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_spec_as_people_type_it(tmp_path):
    text = "ratios: 100%, .3\ndata: digits\nprune: no\nset: {dfg: {lr: 1e-4, critics: 'Diff, ADV'}, dfg.batch: 8}"
    (tmp_path / "study.yaml").write_text(text, encoding="utf-8-sig")
    spec = load_spec(str(tmp_path / "study.yaml"), {"set": {"dfg.batch": "16"}, "seeds": "2"})
    recipe = spec.variants["zerodiff"].recipe()
    dfg = recipe.build({}).dfg
    assert (spec.ratios, spec.data, spec.options.prune, spec.options.seeds) == ([1, 0.3], ["digits"], False, 2)
    assert (dfg.lr, dfg.critics, dfg.batch) == (1e-4, ("adv", "diff"), 16) and "dfg.lr" not in recipe.space


NAMES = st.sampled_from([*SETTINGS, "low", "high", "log", "set", "space", "vary", "method", "zerodiff"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_subnormal=False) | st.text(max_size=4) | NAMES
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3))


@pytest.mark.slow
@given(
    st.dictionaries(
        st.sampled_from(["data", "methods", "ratios", "preset", "set", "space", "vary", "against", "trials"]), VALUES
    )
)
def test_any_spec_is_accepted_or_refused_with_a_reason(written):
    try:
        spec = parse_spec("study", written, {})
    except InputError as error:
        assert str(error)
    else:
        assert spec.variants and all(0 < ratio <= 1 for ratio in spec.ratios)


@pytest.mark.parametrize("preset", ["fast", "paper", "authors"])
@pytest.mark.parametrize("data", ["CUB", "AWA2", "SUN"])
def test_a_preset_gives_every_setting(preset, data):
    recipe = Recipe.of("zerodiff", preset, data, {}, {}, takes="images")
    assert recipe.settings.keys() == SETTINGS.keys()
    if preset == "paper":  # Table A1
        wanted = {"CUB": (1440, 2e-4), "AWA2": (12000, 5e-4), "SUN": (400, 1e-4)}[data]
        assert (recipe.settings["synthesis.n_syn"], recipe.settings["dfg.lr"]) == wanted


@pytest.mark.slow
def test_train_writes_metrics_and_a_model_and_overwrites_neither(tmp_path):
    folder = toys.write(tmp_path / "toy", toys.xlsa_files(toys.dataset()))
    command = ["train", "--data", folder, "--ratio", "0.5", "--seed", "1", "--out", str(tmp_path / "out"), *TINY]
    assert main(command) == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert all(30 < metrics[name] <= 100 for name in ("val_h", "t1", "u", "s", "h", "ausuc", "oracle_h"))
    assert Predictor.load(tmp_path / "out" / "model").seen == toys.SEEN
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["metrics.json", "model", "report.html"]
    assert main(command) == 2
    (tmp_path / "out" / "metrics.json").unlink()  # as the estimator would have saved it
    assert main(command) == 2


def test_data_check(tmp_path, capsys):
    assert main(["data", "check", "digits"]) == 0
    assert "75 seen, 25 unseen" in capsys.readouterr().out
    assert main(["data", "check", str(tmp_path)]) == 2
    assert capsys.readouterr().err.count("missing") == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    ["step --features 16 --hidden 8 --iterations 2", pytest.param("sweep --trials 3", marks=pytest.mark.long)],
)
def test_a_benchmark_ends_with_its_seconds(options):
    printed = subprocess.check_output([*ZERODIFF, "bench", *options.split()], text=True)
    assert float(printed.splitlines()[-1]) > 0


@pytest.mark.slow
def test_bench_all_sets_each_figure_beside_a_yardstick(capsys):
    assert main(["bench", "all", "--only", "stages", "--small"]) == 0
    _, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines())
    assert [row[0] for row in rows] == ["feature space", "synthesis", "classifier", "scoring"]
    assert all(float(row[7]) == pytest.approx(float(row[3]) / float(row[6]), rel=0.02) for row in rows)
    assert main(["bench", "all", "--only", "stage"]) == 2


def test_a_setting_goes_to_the_methods_that_have_it_and_the_quick_start_is_for_no_data():
    quick, full = (
        load_spec("limited_data", given) for given in ({}, {"data": ["x"], "set": {"dfg.lr": 1, "model.lr": 2}})
    )
    assert (
        set(quick.variants) < set(full.variants) == {"zerodiff", "sdvae", "vaegan", "cegan", "dfcaflow", "closed_form"}
    )
    assert [full.variants[name].fixed for name in ("zerodiff", "cegan", "closed_form")] == [
        {"dfg.lr": 1},
        {"model.lr": 2},
        {},
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import torch\n", "import torc\n", r"mine.py, line \d+: ModuleNotFoundError"),
        ("class Cvae(Model):", "class Cvae(Model)", "SyntaxError"),
        ("class Cvae(Model):", "class Cvae:", "must define one subclass"),
        ("hidden: int = 256", "hidden: int", "gives the setting model.hidden no default"),
        ('"model.beta"', '"beta"', "did you mean model.beta?"),
        ("@dataclass(frozen=True, kw_only=True)", "", "must be a frozen dataclass"),
    ],
)
def test_a_faulty_plug_in_is_refused(tmp_path, old, new, message):
    (tmp_path / "mine.py").write_text(Path(toys.EXAMPLE).read_text().replace(old, new))
    (tmp_path / "study.yaml").write_text("methods: [mine.py]")
    with pytest.raises(InputError, match=message):
        load_spec(str(tmp_path / "study.yaml"), {})


@pytest.mark.parametrize("study", ["sensitivity", "sdi"])
def test_a_saved_study_keeps_its_rows_and_probes(tmp_path, study):
    load_spec(study, {}).save(path := tmp_path / f"{study}.yaml")
    assert load_spec(str(path), {}) == load_spec(study, {})


def test_a_saved_spec_is_the_same_study_with_its_plug_ins(tmp_path):
    spec = load_spec("limited_data", {"methods": f"zla,{toys.EXAMPLE}", "set": {"model.beta": "2"}, "trials": "3"})
    spec.save(tmp_path / "limited_data.yaml")
    assert load_spec(str(tmp_path / "limited_data.yaml"), {}) == spec


def test_an_empty_list_is_a_value_to_vary_and_idle_settings_are_not_searched():
    spec = parse_spec("study", {"methods": ["zerodiff++"], "vary": {"dfg.branches": [[], ["w"], ["w", "m"]]}}, {})
    assert [row.label for row in spec.rows] == ["zerodiff++, no dfg.branches", "zerodiff++, w", "zerodiff++, w,m"]
    assert list(toys.recipe({"generators": "dfg", "dfg.critics": "adv"}).cheap) == ["classifier.smoothing"]


@pytest.mark.parametrize("for_all", [{"set": {"dfg.lr": 3}}, {"vary": {"dfg.lr": [3]}}])
def test_a_methods_own_space_wins_over_the_study_and_the_command_line_over_both(for_all):
    written = for_all | {"methods": {"zerodiff": None, "mine": {"method": "zerodiff", "space": {"dfg.lr": [1, 2]}}}}

    def rates(given):
        recipes = (row.variant.recipe() for row in parse_spec("study", written, given).rows)
        return [recipe.space.get("dfg.lr", recipe.settings["dfg.lr"]) for recipe in recipes]

    assert rates({}) == [3, [1, 2]] and rates({"set": {"dfg.lr": 4}}) == [4, 4]


def test_the_interval():
    assert interval([1, 2, 3]) == "2.0 ±2.5"  # 4.303 · 1 / √3
    assert interval([7]) == "7.0"


def test_users_text_stays_text():
    table = Table("t", ["a", "b", "c"], [["<b>a_b & 50%", "x|y\nz", r"\input{x}"]])
    assert r"| \<b\>a\_b \& 50% | x\|y z | \\input{x} |" in table.markdown()
    assert r"\textless{}b\textgreater{}a\_b \& 50\% & x\textbar{}y z & \textbackslash{}input\{x\}" in table.latex()
    rows = csv.reader(io.StringIO(as_csv("abcd", [{"a": "=1+1", "b": -1.5, "c": "-1+A1", "d": "a=b"}])))
    assert list(rows)[1] == ["'=1+1", "-1.5", "'-1+A1", "a=b"]


def test_a_studys_settings_for_methods_that_are_left_out_are_no_fault():
    assert load_spec("limited_data", {"methods": "closed_form"}).variants["closed_form"].space["kernel.ridge"]
    with pytest.raises(InputError, match=r"unknown setting 'dfg\.lr'"):
        load_spec("limited_data", {"methods": "closed_form", "set": {"dfg.lr": 1}})
