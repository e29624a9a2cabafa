"""Input past a limit, and damaged files: a quick and clear refusal, or a rebuild."""

import contextlib
import json
import random
import resource
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import scipy.io
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import toys
from tests.sweep.harness import main_without_ray
from tests.whole.test_stored import DATA, STORED
from zerodiff_core import limits
from zerodiff_core.data import load_data
from zerodiff_core.errors import InputError
from zerodiff_core.methods import find_method
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.schema import leaves
from zerodiff_sweep.cli import main
from zerodiff_sweep.report.summary import Summary
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.study.spec import load_spec, parse_spec

MODEL = next(STORED.glob("sweep-2/artifacts/*zerodiff*/*/model"))


@contextlib.contextmanager
def capped(seconds=10):
    """A gigabyte more memory, and some seconds of this process's own time."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, before[1]))
    signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("it took too long"))
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_the_cap_holds():
    with capped(), pytest.raises(MemoryError):
        bytearray(2**31)
    with pytest.raises(pytest.fail.Exception), capped(0.05):
        sum(each < 0 for each in range(10**10))  # Python 3.14 inlines `any`, and a signal there can skip the `with`


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(15))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i}, ' * 30}]}}\n" for i in range(8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("set: " + "[" * 50_000, "nesting"),
        ("set: " + "[" * 30 + "]" * 30, "levels of nesting"),
        ("set: &a {dfg: *a}", "levels of nesting"),
        (LAUGHS, "aliases spelt out"),
        (MERGES, "aliases spelt out"),
        ("title: " + "x" * 300_000, "bytes in a spec"),
        ("title: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (f"vary: {{dfg.length: {list(range(1, 999))}, drg.length: {list(range(1, 999))}}}", "996,004 methods"),
        (f"ratios: {[n / 3000 for n in range(1, 3000)]}", "2,999 cells"),
        (f"ratios: {[n / 30 for n in range(1, 30)]}\ntrials: 100000", "runs, and the limit"),
        (f"space: {{synthesis.n_syn: {list(range(1, 999))}}}", "combinations of cheap settings"),
    ],
    ids=lambda value: value[:20],
)
def test_a_spec_past_a_limit(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with capped(), pytest.raises(InputError, match=message):
        load_spec(str(tmp_path / "study.yaml"), {})


def test_a_small_file_that_declares_a_vast_matrix(tmp_path):
    toys.write(tmp_path, toys.xlsa_files(DATA))
    with h5py.File(tmp_path / "res101.mat", "w", userblock_size=512) as file:
        file.create_dataset("features", (10**6, 60_000), "f8", chunks=True)
    with (tmp_path / "res101.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3".ljust(124) + b"\x00\x02IM")
    with capped(), pytest.raises(InputError, match="60,000,000,000 values, and the limit"):
        load_data(str(tmp_path))


@pytest.mark.parametrize(("what", "limit"), [("rows", 100), ("columns", 10), ("values", 1000), ("classes", 29)])
def test_each_reader_keeps_to_the_limits(tmp_path, monkeypatch, capsys, what, limit):
    monkeypatch.setitem(limits.LIMITS, what, limit)
    for frame, name in zip(toys.frames(), "fc", strict=True):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    assert (
        main(["data", "import", f"--features={tmp_path}/f.csv", f"--classes={tmp_path}/c.csv", f"--out={tmp_path}/o"])
        == 2
    )
    assert main(["data", "check", toys.write(tmp_path / "toy", toys.xlsa_files(DATA))]) == 2
    assert capsys.readouterr().err.count(f"{what}, and the limit is {limit:,}") >= 2


def damages(content, rng):
    """Cut short, emptied, with a changed byte, and for JSON with a value of another type."""
    yield from (b"", content[: len(content) // 2], content[:-9])
    for at in rng.sample(range(len(content)), 8):
        yield content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :]
    if content.startswith(b"{"):
        for key in json.loads(content):
            yield json.dumps(json.loads(content) | {key: rng.choice([None, "../x", [], {}, 10**12, [[]]])}).encode()


def read_model(folder):
    return Predictor.load(folder).scores(DATA.features).shape


def read_data(folder):
    data = load_data(str(folder))
    return data.hashes, data.images and [data.images.read(row) for row in range(len(data.labels))]


@pytest.mark.parametrize(
    ("source", "pattern", "read"),
    [
        (MODEL, "model.*", read_model),
        (STORED / "tables-1", "*", read_data),
        (STORED / "images-1", "*", read_data),
        (STORED / "sweep-2", "sweep.json", lambda folder: bool(Summary.of(Record(folder)).progress.markdown())),
        (STORED / "sweep-2", "record/*/trial-0*", lambda folder: bool(Summary.of(Record(folder)).progress.markdown())),
    ],
    ids=["model", "tables", "images", "manifest", "runs"],
)
def test_a_damaged_file_is_refused_or_does_no_harm(tmp_path, source, pattern, read):
    folder, rng, refused = shutil.copytree(source, tmp_path / "copy"), random.Random(0), 0
    whole = read(folder)
    for path in sorted(folder.glob(pattern)):
        content = path.read_bytes()
        for damaged in damages(content, rng):
            path.write_bytes(damaged)
            try:
                with capped():
                    assert read(folder) == whole
            except InputError:
                refused += 1
        path.write_bytes(content)
    assert refused >= 3 * len(list(folder.glob(pattern)))


def test_a_damaged_matlab_file_is_refused_or_read(tmp_path):
    files, refused = toys.xlsa_files(DATA), 0
    toys.write(tmp_path, files)
    scipy.io.savemat(path := tmp_path / "res101.mat", files["res101.mat"], do_compression=True)
    for damaged in damages(path.read_bytes(), random.Random(0)):
        path.write_bytes(damaged)
        try:
            with capped():
                assert np.array_equal(load_data(str(tmp_path)).features, DATA.features)
        except InputError:
            refused += 1
    assert refused > 8


def test_a_damaged_cache_entry_is_a_miss(tmp_path):
    cache, value = Cache(tmp_path), {"x": torch.rand(300)}
    cache.put("key", "entry", value)
    assert toys.same_tensors(cache.get("key", "entry", "cpu"), value)
    for damaged in damages(cache.path("key", "entry").read_bytes(), random.Random(0)):
        cache.path("key", "entry").write_bytes(damaged)
        with capped():
            assert cache.get("key", "entry", "cpu") is None


def test_a_strangers_sweep_runs_no_code_and_writes_only_in_its_folder(tmp_path):
    out = shutil.copytree(STORED / "sweep-2", tmp_path / "deep" / "er" / "out")
    manifest = json.loads((out / "sweep.json").read_text())
    manifest["cells"][0]["recipe"]["source"] = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (out / "sweep.json").write_text(json.dumps(manifest))
    (out / "tracking.db").write_bytes(b"not a database" * 100)
    (out / ".report.json").write_text('{"stamp": "", "files": ["../../x"]}')
    assert main_without_ray(["report", out]) == 0
    manifest["cells"][0]["recipe"]["method"] = "../../../../../x"
    (out / "sweep.json").write_text(json.dumps(manifest))
    assert main_without_ray(["report", out]) == 2
    assert all(path.is_relative_to(out) or path.is_dir() for path in tmp_path.rglob("*"))


TEXT = st.text(max_size=12) | st.lists(st.sampled_from([*"/:~.\0=,%-e1 ", "s3://", "digits", "9" * 5000])).map("".join)


@settings(max_examples=150)
@given(st.sampled_from(list(leaves(find_method("zerodiff++").schema))) | TEXT, TEXT)
def test_any_set_is_accepted_or_refused_with_a_reason(name, value):
    try:
        spec = parse_spec("study", {"methods": ["zerodiff++"]}, {"set": {name: value}})
    except InputError as error:
        assert str(error)
    else:
        assert spec.variants["zerodiff++"].fixed == {name: value}


@settings(max_examples=150)
@given(TEXT)
def test_any_reference_is_refused_with_a_reason(tmp_path_factory, text):
    """Nothing here makes a request: an address in S3 is only parsed."""
    with contextlib.chdir(tmp_path_factory.getbasetemp()), pytest.raises(InputError):
        with contextlib.suppress(InputError):
            assert Bucket.at(f"s3://{text}").name
        with contextlib.suppress(InputError):
            load_spec(text, {})
        load_data(f"{Path('no', 'where')}{text}" if text == "digits" else text)
