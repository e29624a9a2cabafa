"""Every study on digits, at a small size, and the report."""

import html
import json
import re
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import toys
from tests.sweep.browser import Browser, needs_browser
from tests.sweep.harness import SLOW, Sweep, main_without_ray, wait_for
from zerodiff_core.evaluation import probes
from zerodiff_sweep.report import page
from zerodiff_sweep.report.figures.probe_figures import ellipse
from zerodiff_sweep.report.page import write_page
from zerodiff_sweep.report.summary import Summary
from zerodiff_sweep.shipped import STUDIES
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.study import spec

ODD = "<b>a_b & 50%"
SHORT = {"drg.length": 5, "dfg.length": 5, "model.length": 5, "head.iterations": 5, "classifier.epochs": 1}
SHORT |= {f"{stage}.{name}": 64 for stage in ("drg", "dfg", "model") for name in ("hidden", "critic_hidden")}
SHORT |= {"head.hidden": 64, "head.width": 64}
# Each study's number of rows at one ratio, and the files that it has besides every study's.
EXPECTED = {
    "benchmark": (15, []),
    "adaptation": (2, ["figures/adaptation.pdf"]),
    "limited_data": (3, ["figures/tsne-digits.pdf"]),
    "ablation": (20, []),
    "published": (9, []),
    "extractors": (6, []),
    "sensitivity": (18, []),
    "denoising_steps": (8, []),
    "critic_gaps": (2, ["figures/critic-gaps.pdf", "critic_gaps.tex"]),
    "sdi": (4, ["figures/scatter.pdf", "figures/reverse-steps.pdf", "sdi.csv"]),
}


def computed(out, stage):
    """How many times each method's runs trained this stage."""
    runs = [(cell, run) for cell in Record(out).manifest().cells for run in Record(out).runs(cell)]
    counts = [(cell.method, run.costs.get(stage, {}).get("computed", 0)) for cell, run in runs]
    return pd.DataFrame(counts).groupby(0)[1].sum()


def test_every_study_has_a_script_and_a_test():
    assert (
        {path.stem for path in STUDIES.glob("*.yaml")} == {path.stem for path in STUDIES.glob("*.py")} == set(EXPECTED)
    )
    assert all(f'["sweep", "{study}", ' in (STUDIES / f"{study}.py").read_text() for study in EXPECTED)
    assert tuple(probes.PROBES) == spec.PROBES


@pytest.mark.slow
@pytest.mark.parametrize("study", EXPECTED)
def test_a_study_runs_on_digits(tmp_path, monkeypatch, study):
    monkeypatch.setattr(probes, "SDI_ROWS", 20)
    monkeypatch.setattr(probes, "ROWS", 4)
    monkeypatch.setattr(page, "_section", lambda *arguments: {"progress": arguments[2], "seconds": 0, "saved": 0})
    known = {name for row in spec.load_spec(study, {}).rows for name in row.variant.recipe().settings}
    fixed = [f"--set={name}={value}" for name, value in (SHORT | {"checkpoints": 1}).items() if name in known]
    out, budget = tmp_path / "out", ["--ratios=0.1", "--trials=1", "--seeds=1", "--folds=1", "--precision=float32"]
    assert main_without_ray(["sweep", study, *fixed, *budget, "--out", out, "--cache", tmp_path / "cache"]) == 0
    rows, others = EXPECTED[study]
    results = pd.read_csv(out / "results.csv", index_col="method")
    assert len(results) == rows and results["t1"].max() > 3 * 100 / 25
    assert all((out / name).stat().st_size for name in ("table.csv", "figures/accuracy.pdf", *others))
    if study == "sensitivity":  # one fold and one seed, for each of four values of γ
        assert computed(out, "dfg").sum() == 2 * 4 and not computed(out, "dfg").filter(like="N_syn").any()
        assert results.loc["N_syn 1, cosine", "h"] != results.loc["N_syn 1000, cosine", "h"]
    if study == "denoising_steps":
        assert computed(out, "dfg").sum() == computed(out, "model").sum() == 2
        assert results.loc["ddgan, steps 1", "ausuc"] != results.loc["ddgan, steps 4", "ausuc"]
    if study == "extractors":
        assert results.loc["vaegan, ce", "ausuc"] != results.loc["vaegan, sc", "ausuc"]
    if study == "ablation":
        verdicts = pd.read_csv(out / "table.csv", index_col="Method")["H against zerodiff"]
        whole = [f"zerodiff, energy {row}" for row in ("1, cosine", "1, softmax", "0, cosine ‡", "0, softmax ‡")]
        assert list(verdicts[verdicts.isna()].index) == whole  # ‡ marks a collapsed generator


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A class, a method and a title with the same awkward name."""
    methods = {ODD: {"method": "closed_form"}, "$x^{ γ": {"method": "zerodiff", "set": toys.TINY | {"dfg.lr": 1e30}}}
    sweep = Sweep(tmp_path_factory.mktemp("odd") / "sweep", title=ODD, methods=methods, set={}, trials=6, probes="tsne")
    data = toys.dataset(noise=2)
    data = replace(data, class_names=tuple(f"{ODD} {name}" for name in data.class_names))
    toys.write(sweep.folder / "toy", toys.xlsa_files(data))
    sweep.run_here(status=1)
    return sweep


@pytest.mark.slow
@needs_browser
def test_the_report_opens_offline_and_names_stay_text(odd, tmp_path):
    alone = Path(shutil.copy(odd.out / "report.html", tmp_path))
    with Browser(tmp_path) as browser:
        browser.open("about:blank")
        browser.requests()
        browser.open(alone.as_uri())
        browser.click(ODD, "a")
        browser.wait_for_text(f"{ODD} class ")
        driver = browser.driver
        assert (
            driver.title == ODD and f"toy (att) 100%: {ODD} has an H of" in browser.text and "diverged" in browser.text
        )
        assert not driver.find_elements("xpath", "//b[contains(., 'a_b')]")
        wait_for(lambda: driver.execute_script("return [...document.images].every(each => each.naturalWidth)"), 20)
        assert len(driver.find_elements("tag name", "img")) == 3
        assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        assert [url for url in browser.requests() if not url.startswith(("data:", "chrome"))] == [alone.as_uri()]
        assert [entry for entry in driver.get_log("browser") if entry["level"] != "INFO"] == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_names_stay_text(odd, tmp_path):
    table = (odd.out / "table.tex").read_text()
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}")
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout.decode(errors="replace")[-2000:]
    assert r"\textless{}b\textgreater{}a\_b \& 50\%" in table and (tmp_path / "paper.pdf").exists()


@pytest.mark.slow
def test_the_report_names_its_origin_and_is_rebuilt_from_the_record_alone(odd, tmp_path):
    def without_ids(folder):
        return re.sub(r"runs/\w{32}", "", (folder / "report.html").read_text()).replace(str(folder), "")

    shutil.copytree(odd.out / "record", tmp_path / "record")
    manifest = json.loads(Path(shutil.copy(odd.out / "sweep.json", tmp_path)).read_text())
    assert main_without_ray(["report", tmp_path]) == 0
    assert without_ids(tmp_path) == without_ids(odd.out)
    wanted = manifest["data"]["toy"]["hashes"]["features"], manifest["environments"][0], "Test rows chose nothing"
    assert all(text in without_ids(tmp_path) for text in wanted) and "torch 2." in wanted[1]
    assert "fANOVA" in next(tmp_path.glob("figures/cells/*.svg")).read_text()


CLIPPED = """
for (const each of document.querySelectorAll("details")) each.open = true;
const outside = (each) => each.getBoundingClientRect().right > innerWidth + 1;
const cells = [...document.querySelectorAll("td, th, img, pre")].filter((each) => each.offsetParent);
const broken = (each) => each.matches(".scores td:nth-child(4) a") && each.getClientRects().length > 1;
return [cells.length, [...cells.filter(outside), ...[...document.querySelectorAll("a")].filter(broken)].length];
"""


@pytest.mark.slow
@needs_browser
def test_no_cell_is_clipped_on_paper_in_a_narrow_window_or_on_a_phone(odd, tmp_path):
    with Browser(tmp_path) as browser:
        driver = browser.driver
        for media, width in (("print", 718), ("screen", 1100), ("screen", 900), ("screen", 360)):
            size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            dark = [{"name": "prefers-color-scheme", "value": "dark"}]
            driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": dark})
            browser.open((odd.out / "report.html").as_uri())
            cells, clipped = driver.execute_script(CLIPPED)
            paper = driver.execute_script("return getComputedStyle(document.body).backgroundColor")
            assert cells > 50 and not clipped and (paper == "rgb(255, 255, 255)") == (media == "print")


@pytest.mark.slow
@needs_browser
def test_links_work_inside_a_frame_such_as_mlflows(odd, tmp_path):
    source = html.escape((odd.out / "report.html").read_text())
    (tmp_path / "frame.html").write_text(f'<iframe sandbox="allow-scripts" width=1200 height=800 srcdoc="{source}">')
    with Browser(tmp_path) as browser:
        browser.open((tmp_path / "frame.html").as_uri())
        browser.driver.switch_to.frame(0)
        browser.click(ODD, "a")
        browser.click("Seed 0", "a")
        assert "Weakest classes" in browser.text and "Inside MLflow, links to runs do not open" in browser.text


@pytest.mark.slow
@needs_browser
def test_an_open_page_follows_a_sweep_keeps_its_place_and_is_true_after_ctrl_c(make_sweep, tmp_path):
    sweep = make_sweep(SLOW, trials=500)
    process, page = sweep.start(), sweep.out / "report.html"
    wait_for(page.exists)
    assert not sweep.finished()
    with Browser(tmp_path) as browser:
        browser.open(page.as_uri())
        browser.wait_for_text("Running: 502 of 502 runs left")
        browser.click("Other scores", "summary")
        browser.wait_for_text("Under way: toy 100% zerodiff, trial")
        wait_for(lambda: re.search(r"Running: 4\d\d of 502 runs left, about", browser.text))
        process.send_signal(signal.SIGINT)
        sweep.finish(130)
        browser.wait_for_text("The same command resumes. As of")
        assert "Running" not in browser.text and "oracle H" in browser.text and "failed" not in browser.text
        assert browser.driver.execute_script("return scrollY") > 0

        manifest, record = Record(sweep.out).manifest(), Record(sweep.out)
        write_page(record, Summary(manifest, Summary.of(record).cells, True), {}, "", lifetime=-1)  # as if killed
        browser.open(page.as_uri())
        browser.wait_for_text("has probably been killed")


@pytest.mark.slow
def test_optuna_dashboard_opens_the_studies(odd):
    from optuna_dashboard._storage_url import get_storage

    assert "optuna-dashboard runs/birds-and-flowers/optuna.log" in (STUDIES.parent / "docs" / "report.md").read_text()
    assert f"toy 100% {ODD}" in [
        study.study_name for study in get_storage(str(odd.out / "optuna.log")).get_all_studies()
    ]


def test_an_ellipse_holds_95_percent():
    points = np.random.default_rng(0).multivariate_normal([3, 1], [[4, 3], [3, 3]], 4000)
    shape = ellipse(points, "red")
    assert shape.get_path().contains_points(points, shape.get_patch_transform()).mean() == pytest.approx(0.95, abs=0.01)
