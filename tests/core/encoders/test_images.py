"""Images: reading them, stage 1, and models that take them."""

import base64
import io
import itertools
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests import toys
from zerodiff_core.data import image_store, load_data
from zerodiff_core.data.images import shown
from zerodiff_core.data.importing import ImportOptions, from_images
from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.encoders.backbone import Backbone, fetch_backbone
from zerodiff_core.encoders.extractor import Extractor
from zerodiff_core.encoders.networks import IMAGE_TYPES
from zerodiff_core.errors import InputError
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_core.evaluation.fit import Fit
from zerodiff_core.methods.recipe import Recipe
from zerodiff_core.predictor import Predictor
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.serving import Served
from zerodiff_core.stages import image_features, training
from zerodiff_core.stages.fine_tuning import TuningTrainer
from zerodiff_sweep.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    table = toys.images(folder / "photos")
    toys.backbone(folder / "net")
    assert main(["data", "import", f"--images={folder}/photos", f"--classes={table}", f"--out={folder}/data"]) == 0
    return folder


def settings(folder, **changes):
    own = {"backbone": str(folder / "net"), "size": 16, "batch": 16, "lr": 1e-3} | changes
    return {f"extractor.{name}": value for name, value in own.items()}


def recipe(folder, **changes):
    return Recipe.of("closed_form", "fast", "", settings(folder, **changes), {}, takes="images")


def encoded(image, kind, **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def test_images_are_read_as_a_viewer_shows_them():
    upright = Image.new("RGB", (8, 16), (200, 30, 60))
    upright.paste((0, 0, 250), (0, 0, 8, 8))
    turned = Image.Exif()
    turned[0x0112] = 6
    for content in (
        encoded(upright.convert("CMYK"), "JPEG", quality=100),
        encoded(upright.convert("RGBA"), "PNG"),
        encoded(upright.quantize(), "GIF"),
        encoded(upright.rotate(90, expand=True), "JPEG", exif=turned, quality=100, subsampling=0),
    ):
        assert np.abs(np.asarray(shown(content), int) - np.asarray(upright)).max() < 4
    for image, colour in (
        (Image.new("L", (4, 4), 90), 90),
        (Image.fromarray(np.full((4, 4), 90 * 257, np.uint16)), 90),
        (Image.fromarray(np.full((4, 4), 2048, np.uint16)), 128),  # 12 bits
        (Image.new("F", (4, 4), 0.2), 51),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), 255),
        (Image.new("LA", (4, 4), (0, 51)), 204),
    ):
        assert np.all(np.asarray(shown(encoded(image, "TIFF" if image.mode == "F" else "PNG"))) == colour)


def test_a_zip_gives_the_same_data_and_all_bad_files_are_listed(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(image_store, "ZIP_BYTES", 20_000)
    photos = shutil.copytree(folder / "photos", tmp_path / "photos")
    for junk in ("test/colour 0/.DS_Store", "test/colour 0/Thumbs.db", "README.txt"):
        (photos / junk).write_text("junk")
    archive, table = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "photos"), str(folder / "photos.csv")
    data, whole = from_images(tmp_path / archive, table, tmp_path, ImportOptions())[0], load_data(str(folder / "data"))
    assert data.hashes == whole.hashes and len(data.images.starts) > 3 and len(data.test_unseen) == 24
    assert all(data.images.read(row) == whole.images.read(row) for row in range(96))

    for old, new in itertools.pairwise(["test", "seg_testing", "imagesTest", "TEST"]):
        (photos / old).rename(photos / new)
        assert from_images(photos, table, tmp_path, ImportOptions())[0].hashes == whole.hashes
    (photos / "TEST").rename(photos / "val or test")
    with pytest.raises(InputError, match="for training or for testing"):
        from_images(photos, table, tmp_path, ImportOptions())
    (photos / "val or test").rename(photos / "colour 9")
    with pytest.raises(InputError, match=r"(?s)colour 9 or colour 0.*in no folder for train or test"):
        from_images(photos, table, tmp_path, ImportOptions())
    (photos / "colour 9").rename(photos / "test")
    (photos / "train/colour 5/2.png").write_bytes((photos / "train/colour 5/2.png").read_bytes()[:300])
    (photos / "train/colour 6/photo.heic").write_text("?")
    (photos / "train/colour 7").rename(photos / "train/color 7")
    with pytest.raises(InputError, match=r"(?s)5/2.png is not.*6/photo.heic is not.*did you mean 'colour 7'"):
        from_images(photos, table, tmp_path, ImportOptions())


def test_an_xlsa17_folders_images_are_found_under_a_root(folder, tmp_path):
    paths = sorted((folder / "photos").rglob("*.png"))
    data = load_data(str(folder / "data"))
    by_content = {path.read_bytes(): path.relative_to(folder / "photos") for path in paths}
    theirs = [f"/BS/their/machine//{by_content[data.images.read(row)]}" for row in range(96)]
    files = toys.xlsa_files(data)
    files["res101.mat"] = {"labels": data.labels + 1, "image_files": np.array(theirs, object)}
    assert (
        from_images(folder / "photos", toys.write(tmp_path / "x", files), tmp_path, ImportOptions())[0].hashes
        == data.hashes
    )
    files["res101.mat"]["image_files"][0] = theirs[1].replace("their", "other")
    with pytest.raises(InputError, match="for both"):
        from_images(folder / "photos", toys.write(tmp_path / "x", files), tmp_path, ImportOptions())
    files["res101.mat"]["image_files"][:2] = "a/none.png", "0.png"
    with pytest.raises(InputError, match=r"no files that could be a/none.png\n.* 16 files that could be 0.png"):
        from_images(folder / "photos", toys.write(tmp_path / "x", files), tmp_path, ImportOptions())


@pytest.mark.slow
@pytest.mark.parametrize("kind", IMAGE_TYPES)
def test_the_last_blocks_on_cached_activations_equal_the_whole_network(tmp_path, kind):
    pretrained = fetch_backbone(toys.backbone(tmp_path, kind), 32).changed(whole=False)
    pretrained.description["config"] |= {"_attn_implementation": "someone/code", "attn_implementation": "someone/code"}
    network, batch = replace(pretrained, kind=Extractor).load(toys.CPU), torch.randint(256, (3, 32, 32, 3)).byte()
    whole = network.pooled(batch)
    assert (network(list(batch.numpy())) - whole).norm() < 0.02 * whole.norm()
    assert (whole[0] - whole[1]).norm() > 0 and network.network.config._attn_implementation in ("eager", "sdpa")
    assert network.published(network.tuned.state_dict()).keys() < pretrained.weights().keys()


def test_a_backbone_that_is_pickled_or_of_another_type_is_refused(folder, tmp_path):
    shutil.copy(folder / "net" / "config.json", tmp_path)
    torch.save(fetch_backbone(str(folder / "net")).weights(), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        fetch_backbone(str(tmp_path))
    with pytest.raises(InputError, match="not among those"):
        Backbone({"config": {"model_type": "timm_wrapper"}}, {}, toys.CPU)


@pytest.mark.slow
@pytest.mark.parametrize("tune", ["last", "all"])
def test_only_a_folds_kept_training_images_shape_the_extractors(folder, tmp_path, tune):
    data = load_data(str(folder / "data"))
    [fold] = class_folds(data, 0.75, 1)
    mixed = [data.images.read(row if row in fold.train else 0) for row in range(96)]
    other = replace(
        data, images=replace(data.images, folder=tmp_path, starts=image_store.pack(tmp_path, mixed), hash="x")
    )
    fits = [Fit(each, fold, recipe(folder, tune=tune), toys.runtime(tmp_path / "cache")) for each in (data, other)]
    first, second = (fit.extraction.inputs.stored()[1] for fit in fits)
    assert toys.same_tensors(first, second) and not toys.same_tensors(*(fit.held_out for fit in fits))
    assert not toys.same_tensors(
        *(fits[0].extraction.inputs.encoders[name].weights for name in ("features", "representations"))
    )
    [tuning, _] = fits[0].extraction.inputs.encoders.values()
    stem = "embedder.embedder.convolution.weight"
    assert (stem in tuning.weights and not tuning.weights[stem].equal(tuning.pretrained.weights()[stem])) == (
        tune == "all"
    )


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"views": "ce"}, {"views": "sc", "optimizer": "sgd", "lr": 0.01, "tune": "all"}])
def test_fine_tuning_learns_resumes_exactly_and_is_cached(folder, tmp_path, monkeypatch, changes):
    monkeypatch.setattr(training, "STRETCH", 5)
    monkeypatch.setattr(image_features, "CHUNK", 40)
    data, asked, losses = load_data(str(folder / "data")), recipe(folder, epochs=8, **changes), []
    split = final_split(data, 1, 0)
    whole = Fit(data, split, asked, toys.runtime(tmp_path / "a", log=lambda _, values: losses.extend(values.values())))
    assert losses[-1] < 0.95 * losses[0]

    step, runtime = TuningTrainer.step, toys.runtime(tmp_path / "b", resume_seconds=0)
    monkeypatch.setattr(TuningTrainer, "step", lambda trainer: 1 / 0 if trainer.count == 12 else step(trainer))
    with pytest.raises(ZeroDivisionError):
        Fit(data, split, asked, runtime)
    monkeypatch.setattr(TuningTrainer, "step", lambda trainer: 1 / 0 if trainer.count < 10 else step(trainer))
    assert toys.same_tensors(Fit(data, split, asked, runtime).held_out, whole.held_out)
    monkeypatch.setattr(Extractor, "__init__", None)
    assert toys.same_tensors(Fit(data, split, asked, runtime).held_out, whole.held_out)


@pytest.mark.slow
def test_a_cache_too_small_for_the_activations_changes_nothing(folder, tmp_path):
    data = load_data(str(folder / "data"))
    small = replace(toys.runtime(tmp_path), cache=Cache(tmp_path / "small", 30_000))
    first, second = (
        Fit(data, final_split(data, 1, 0), recipe(folder), each) for each in (toys.runtime(tmp_path), small)
    )
    torch.testing.assert_close(first.held_out, second.held_out, atol=1e-2, rtol=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"tune": "none"}, {"tune": "all", "sc_backbone": "vit"}])
def test_a_stored_model_predicts_from_images_what_evaluation_scored(folder, tmp_path, runtime, changes):
    own = shutil.copytree(folder / "net", tmp_path / "net").parent
    changes = changes | {name: toys.backbone(own / "vit", "vit") for name in changes.keys() & {"sc_backbone"}}
    _, result = toys.trial(load_data(str(folder / "data")), recipe(own, **changes), runtime, folds=1)
    result.predictor.save(tmp_path / "model")
    shutil.rmtree(own / "net")
    assert main(["predict", f"{tmp_path}/model", f"{folder}/photos/test", f"--out={tmp_path}/out.csv"]) == 0
    answers = pd.read_csv(tmp_path / "out.csv")
    right = answers["prediction"] == answers["id"].str.partition("/")[0]
    unseen = answers["id"].str.match("colour [0-3]/")
    assert [100 * right[unseen].mean(), 100 * right[~unseen].mean()] == pytest.approx([result.scores[n] for n in "us"])
    assert result.scores["t1"] > 50
    paths = [folder / "photos/test" / name for name in answers["id"][:5]]
    served = Served(Predictor.load(tmp_path / "model")).predict(
        {"image": [base64.b64encode(p.read_bytes()) for p in paths]}
    )
    in_python = ZeroShotClassifier.load(tmp_path / "model").predict(paths)
    assert served["prediction"].tolist() == in_python.tolist() == answers["prediction"][:5].tolist()


@pytest.mark.slow
def test_the_estimator_fits_on_paths(folder):
    paths = sorted((folder / "photos/train").rglob("*.png"))
    model = ZeroShotClassifier(folder / "photos.csv", method="closed_form", settings=settings(folder), folds=1)
    assert model.fit(paths, labels := [path.parent.name for path in paths]).score(paths, labels) > 0.4


@pytest.mark.slow
def test_a_sweep_on_images_and_features_keeps_a_revision_for_each(folder, make_sweep):
    sweep = make_sweep(methods=["closed_form"], set=settings(folder), trials=2, seeds=1, folds=1)
    sweep.spec["data"].append(str(folder / "data"))
    assert "runs to do: about" in sweep.run_here("--dry-run")
    sweep.run_here()
    trials = [
        run["costs"]["extractor"]["computed"] for run in sweep.records().values() if run["cell"].startswith("data")
    ]
    assert sorted(trials)[0] == 0 < sorted(trials)[1]
    sweep.run_here("--set", "extractor.epochs=1")
    assert [row["dataset"] for row in sweep.rows("superseded/results.csv")] == ["data"]
    assert "cannot load the model" in sweep.run_here("--set", f"extractor.backbone={folder}/photos", status=2)
