"""The record, the cache and data in S3, against moto."""

import shutil
import threading
import time
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from mlflow.artifacts import download_artifacts
from s3transfer.exceptions import RetriesExceededError

from tests import toys
from tests.sweep.harness import free_port, wait_for
from tests.sweep.scheduling.test_planner import cell
from zerodiff_core.errors import InputError
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.cache import RESUME
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.stages.model_trainer import ModelTrainer
from zerodiff_sweep.cli import main
from zerodiff_sweep.store import bucket, lease, s3_sync, uploads
from zerodiff_sweep.store.bucket import Bucket, S3Error
from zerodiff_sweep.store.datasets import open_data, share_data
from zerodiff_sweep.store.manifest import Manifest
from zerodiff_sweep.store.record import Record
from zerodiff_sweep.store.run import Run
from zerodiff_sweep.store.shared_cache import SharedCache, trim_bucket

pytestmark = [pytest.mark.usefixtures("aws"), pytest.mark.slow]
ODD = "s3://lab/lr=0.1 & é+%20"


@pytest.fixture
def down(monkeypatch):
    """While this event is set, S3 is unreachable."""
    event, call = threading.Event(), Bucket._call

    def flaky(*arguments, **options):
        if event.is_set():
            raise S3Error("down")
        return call(*arguments, **options)

    monkeypatch.setattr(Bucket, "_call", flaky)
    monkeypatch.setattr(uploads, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(lease, "SECONDS", 3)
    return event


def test_a_sweep_is_rebuilt_from_s3_alone(make_sweep, monkeypatch, capsys):
    """The endpoint is in AWS_ENDPOINT_URL and nowhere else."""
    sweep = make_sweep(trials=2)
    sweep.spec["data"] = [share_data(sweep.spec["data"][0], Bucket.at(ODD))]
    shutil.rmtree(sweep.folder / "toy")
    sweep.run("--artifacts", ODD)
    before = sweep.records(), (sweep.out / "table.md").read_text()
    assert not any(b"not-for-logs" in path.read_bytes() for path in sweep.folder.rglob("*") if path.is_file())
    assert any(key.startswith("dfg-") for key in (Bucket.at(ODD) / "cache").listing())
    shutil.rmtree(sweep.out)

    assert main(["report", str(sweep.out), "--artifacts", ODD]) == 0
    assert (sweep.records(), (sweep.out / "table.md").read_text()) == before
    sweep.assert_done(trials=2, seeds=2)
    row = sweep.rows("results.csv")[0]
    link = sweep.mlflow().get_run(row["run_id"]).data.tags["model_uri"]
    assert link == row["model"] and Predictor.load(download_artifacts(link)).seen == toys.SEEN
    assert main(sweep.arguments("--artifacts", "s3://lab/elsewhere")) == 2

    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delattr(Bucket, "_call")
    assert (main(["status", str(sweep.out)]), main(sweep.arguments())) == (0, 2)
    assert capsys.readouterr().err.count("set AWS_ENDPOINT_URL") == 2


@pytest.mark.parametrize(
    ("uri", "endpoint", "message"),
    [
        ("s3://labb", None, "NoSuchBucket"),
        ("lab/folder", None, "not an S3 address"),
        ("s3://lab", "http://127.0.0.1:{}", "Could not connect"),
        ("s3://lab", "127.0.0.1:{}", "Invalid endpoint"),
    ],
)
def test_a_wrong_place_is_reported_before_any_work(tmp_path, monkeypatch, capsys, uri, endpoint, message):
    if endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.format(free_port()))
        bucket._client.cache_clear()
    assert main(["sweep", "limited_data", "--out", str(tmp_path / "out"), "--artifacts", uri]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_no_client_exists_without_an_s3_address(tmp_path):
    bucket._client.cache_clear()
    with Record(tmp_path / "out").driving():
        open_data("digits")
    assert bucket._client.cache_info().currsize == 0


def test_listings_are_paged_and_lead_out_of_no_folder(monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "3")
    place, keys = Bucket.at(ODD), [f"record/{n}" for n in range(8)]
    for key in [*keys, "record/../../x"]:
        place.put(key, b"")
    assert list(place.listing()) == keys


def test_data_is_fetched_again_only_when_it_changes(tmp_path, monkeypatch):
    place = Bucket.at("s3://lab/sets/toy")
    for noise in (0.5, 0.7):
        files = toys.xlsa_files(toys.dataset(noise=noise))
        toys.write(tmp_path / "toy", files)
        for name in files:
            place.put(name.replace("att_", "sent_"), (tmp_path / "toy" / name).read_bytes())
        data = open_data("s3://lab/sets/toy/:sent")
        assert (data.id, data.hashes) == ("toy:sent", toys.dataset(noise=noise).hashes)
    monkeypatch.delattr(Bucket, "get")
    assert open_data("s3://lab/sets/toy:sent").hashes == data.hashes
    with pytest.raises(InputError, match="holds no data set"):
        open_data("s3://lab/sets")


def node_cache(folder):
    return SharedCache(folder, bucket=Bucket.at(ODD), claim=nullcontext)


def test_another_node_goes_on_from_the_last_saved_state(tmp_path, monkeypatch):
    """The DRG has 40 steps, the state is saved every 25, and the first node is lost in step 31."""
    recipe = toys.recipe({"stop_early": False})
    whole = toys.trial(toys.dataset(), recipe, toys.runtime(tmp_path / "alone"), folds=1)[1]
    steps, step = [], ModelTrainer.step

    def counted(trainer):
        steps.append(1)
        if len(steps) == 31:
            raise KeyboardInterrupt
        return step(trainer)

    monkeypatch.setattr(ModelTrainer, "step", counted)
    first, second = (Runtime(toys.CPU, node_cache(tmp_path / name), resume_seconds=0) for name in "ab")
    with pytest.raises(KeyboardInterrupt):
        toys.trial(toys.dataset(), recipe, first, folds=1)
    wait_for(lambda: not first.cache.uploads.waiting)
    resumed = toys.trial(toys.dataset(), recipe, second, folds=1)[1]
    assert len(steps) == 4 * 40 + 6 and toys.same_tensors(whole.predictor.state, resumed.predictor.state)
    wait_for(lambda: not second.cache.uploads.waiting)
    assert not any(RESUME in key for key in Bucket.at(ODD).listing())


def test_the_cache_works_through_an_outage_and_is_trimmed(tmp_path, down):
    cache = node_cache(tmp_path)
    down.set()
    assert cache.get("a", "1", "cpu") is None
    for key in "abc":
        cache.put(key, "1", {"x": torch.ones(1000)})
    assert cache.get("a", "1", "cpu")
    down.clear()
    wait_for(lambda: len(cache.bucket.listing()) == 3)
    cache.bucket.put("notes.txt", bytes(9000))
    trim_bucket(cache.bucket, 9000)
    assert len(cache.bucket.listing()) == 3 and cache.bucket.get("notes.txt")


def states(record):
    return {run.trial: run.state for run in record.runs(cell())}


def test_results_wait_on_disk_and_outrank_what_s3_last_heard(tmp_path, down, monkeypatch):
    monkeypatch.setattr(s3_sync, "PATIENCE_SECONDS", 0.2)
    head, laptop = (Record(tmp_path / name / "out", ODD) for name in ("head", "laptop"))
    with pytest.raises(S3Error, match="Results wait in"), head.driving():
        head.save_manifest(Manifest("title", {}, {}, [cell()], 1))
        head.save(Run(cell().id, 0, None, {}))
        down.set()
        for trial in (0, 1):
            head.save(Run(cell().id, trial, None, {}, "diverged"))
    down.clear()
    laptop.refresh(adopt=True)
    assert states(laptop) == {0: "running"}
    with Record(head.folder).driving():
        laptop.refresh()
        assert laptop.driven
    assert states(laptop) == states(head) == {0: "diverged", 1: "diverged"} and not laptop.driven


def test_a_second_driver_elsewhere_is_refused_and_a_replaced_one_stops(tmp_path, down):
    first, second = (Record(tmp_path / name / "out", ODD) for name in "ab")
    with first.driving():
        with pytest.raises(InputError, match="another driver"), second.driving():
            pass

        def taken_over():  # repeated, since moto's conditional write is not atomic
            first.s3.bucket.put(lease.KEY, b"a driver that took over during an outage")
            return first.s3.lease.lost

        wait_for(taken_over)
        with pytest.raises(InputError, match="another driver"):
            first.save(Run(cell().id, 0, None, {}))
    assert list(first.s3.bucket.listing()) == [lease.KEY]


def test_two_sweeps_of_one_name_are_never_mixed(tmp_path):
    for record in (Record(tmp_path / "a" / "out", ODD), Record(tmp_path / "b" / "out")):
        with record.driving():
            record.save_manifest(Manifest("title", {}, {}, [cell()], 1))
    with pytest.raises(InputError, match="hold different sweeps"), Record(tmp_path / "b" / "out", ODD).driving():
        pass
    assert Record(tmp_path / "b" / "out").s3 is None


def test_a_refused_file_holds_up_no_other(tmp_path, monkeypatch):
    put, tried = Bucket.put, []

    def picky(place, key, content):
        tried.append(key)
        return put(Bucket("missing", "") if key == "b" else place, key, content)

    monkeypatch.setattr(Bucket, "put", picky)
    for name in "abc":
        (tmp_path / name).write_text(name)
    queue = uploads.UploadQueue(tmp_path, Bucket.at(ODD))
    queue.send(*"abc")
    queue.close(1)
    assert tried == list("abc") and list(queue.bucket.listing()) == ["a", "c"] and list(queue.refused) == ["b"]


def test_a_large_upload_survives_a_stall_of_ten_seconds(tmp_path, aws, monkeypatch):
    """The server stops reading, from all connections, once a part has begun to arrive."""
    content, until, serve = np.random.default_rng(0).bytes(200_000_000), [], aws._server.app
    (tmp_path / "large").write_bytes(content)

    def stalling(request, respond):
        if "partNumber" in request["QUERY_STRING"]:
            until.append(until[0] if until else time.monotonic() + 10)
            time.sleep(max(0, until[0] - time.monotonic()))
        return serve(request, respond)

    monkeypatch.setattr(aws._server, "app", stalling)
    place = Bucket.at(ODD)
    place.upload("large", tmp_path / "large")
    assert len(until) == 24  # parts of 8 MiB, none of them sent twice
    assert place.download("large", tmp_path / "back") and (tmp_path / "back").read_bytes() == content


def test_a_stage_is_in_s3_when_its_lock_is_given_up_and_a_broken_download_is_a_miss(tmp_path, monkeypatch):
    first, second, third = (node_cache(tmp_path / name) for name in "abc")
    monkeypatch.setattr(first.uploads._woken, "set", lambda: None)  # its thread is slow
    with first.lock("a"):
        first.put("a", "1", {"x": torch.ones(1)})
    assert second.get("a", "1", "cpu")
    broken = mock.Mock(side_effect=RetriesExceededError(TimeoutError()))
    monkeypatch.setattr(bucket._client(patient=True), "download_fileobj", broken)
    assert third.get("a", "1", "cpu") is None and broken.called
