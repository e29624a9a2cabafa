"""A copy of a sweep's folder, or a namesake, cannot write to the sweep. A moved folder can."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.sweep.store.made_up import CELL, REVISED, confirmed, drive, report, trial
from zerodiff_core.errors import InputError
from zerodiff_sweep.cli import main
from zerodiff_sweep.launch.jobs.ray_up import RayUpJob
from zerodiff_sweep.launch.submit import find_job, submit
from zerodiff_sweep.store.bucket import Bucket
from zerodiff_sweep.store.location import Location
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.study.spec import parse_spec

URI = "s3://lab/shared"
STORED = Path(__file__).parents[2] / "stored"


def in_s3(name):
    return {key: entry["ETag"] for key, entry in (Bucket.at(URI) / "sweeps" / name).listing().items()}


@pytest.mark.slow
@pytest.mark.parametrize("copy", ["a/other", "b/out"])
def test_a_copy_goes_on_in_a_place_of_its_own_with_the_originals_models(aws, tmp_path, copy):
    winner, result = confirmed(50, 40)
    original = drive(tmp_path / "a/out", winner, result, uri=URI)
    original.remember(job={"cluster": "cluster.yaml", "name": "job"})
    shutil.rmtree(original.folder / "artifacts")  # as on a laptop, whose cluster made the models
    before, copy = in_s3("out"), shutil.copytree(original.folder, tmp_path / copy)
    assert Record(copy).model_uri(result) == original.model_uri(result) and "job" not in Record(copy).remote

    drive(copy, *confirmed(20, 10, REVISED), of=REVISED)
    own = Record(copy)
    assert in_s3("out") == before and own.id == own.s3.stored_id() != original.id
    assert own.model_uri(result) != original.model_uri(result)
    assert Bucket.at(own.model_uri(result)).get("MLmodel").content == b"40"
    original.refresh()
    assert original.manifest().cells == [CELL]


@pytest.mark.slow
def test_a_namesake_is_refused_until_it_is_fetched_and_a_moved_folder_goes_on(aws, tmp_path):
    drive(tmp_path / "a/out", *confirmed(50, 40), uri=URI)
    before, namesake = in_s3("out"), tmp_path / "b/out"
    with pytest.raises(InputError, match=f"fetch it first: zerodiff report {namesake} --artifacts {URI}$"):
        drive(namesake, of=REVISED, uri=URI)
    with pytest.raises(InputError, match="already holds a sweep"):  # as a dry run does
        Record(namesake, URI).refresh()
    assert in_s3("out") == before

    report(namesake, "--artifacts", URI)
    assert (namesake / "artifacts" / trial(0, 0).id / "log.txt").exists()
    drive(namesake, trial(1, 60))
    drive((tmp_path / "a/out").rename(tmp_path / "moved"), trial(2, 0, "failed"))
    added = {key.split("/", 2)[2] for key in in_s3("out").keys() - before.keys()}
    assert added == {"trial-1.json", "trial-1/log.txt", "trial-2.json", "trial-2/log.txt"}


@pytest.mark.slow
def test_a_head_with_a_new_disk_goes_on_with_the_laptops_sweep_and_no_other(aws, tmp_path, monkeypatch):
    heads = []

    def start(_, program, arguments):
        [out] = (each for each in arguments if each.startswith("--out="))
        heads.append(tmp_path / f"head{len(heads)}" / Path(out).name)
        heads[-1].mkdir(parents=True)
        shutil.copy(program / "remote.json", heads[-1])

    monkeypatch.setattr(RayUpJob, "start", start)
    monkeypatch.setattr(RayUpJob, "state", lambda _: "unknown")

    def send(laptop):
        record = Record(tmp_path / laptop, URI)
        submit(find_job("cluster.yaml", record.folder), parse_spec("study", {}, {}), record, None, dry_run=False)
        return heads[-1]

    first, rival = send("a/out"), send("b/out")
    drive(first, trial(0, 50))
    with pytest.raises(InputError, match="hold different sweeps"):
        drive(rival, of=REVISED)
    with pytest.raises(InputError, match="already holds a sweep"):
        send("c/out")
    assert sorted(run.trial for run in drive(send("a/out"), trial(1, 60)).runs(CELL)) == [0, 1]


@pytest.mark.slow
def test_a_sweep_that_format_2_put_in_s3_stays_with_its_folder(aws, tmp_path):
    out, place = shutil.copytree(STORED / "sweep-2", tmp_path / "out"), Bucket.at(URI) / "sweeps" / "out"
    for path in filter(Path.is_file, out.rglob("*")):
        place.put(path.relative_to(out).as_posix(), path.read_bytes())
    (out / "remote.json").write_text(json.dumps({"artifacts": URI, "name": "out", "endpoint": None}))
    copy = shutil.copytree(out, tmp_path / "copy")
    assert main(["status", str(tmp_path / "elsewhere/out"), "--artifacts", URI]) == 0
    for folder, name in ((out, "out"), (tmp_path / "elsewhere/out", "out"), (copy, "copy")):
        with (record := Record(folder)).driving():
            record.save_manifest(record.manifest())
        assert Record(folder).remote["name"] == name
        assert Record(folder).id == record.s3.stored_id() and in_s3(name).keys() == in_s3("out").keys()


@pytest.mark.parametrize(
    ("change", "original_is_there", "copy"),
    [
        ({"path": "/renamed"}, False, False),
        ({"host": "on the same shared disk"}, True, False),
        ({"inode": 2}, True, False),
        ({"path": "/other disk", "inode": 2, "device": 2}, False, False),
        ({"path": "/other disk", "inode": 2, "device": 2}, True, True),
        ({"path": "/same disk", "inode": 2}, False, True),
        ({"host": "another", "inode": 2}, False, True),
    ],
)
def test_a_move_is_told_from_a_copy(tmp_path, change, original_is_there, copy):
    earlier = Location("host", str(tmp_path if original_is_there else tmp_path / "gone"), 1, 1)
    assert replace(earlier, **change).is_copy_of(earlier) is copy
