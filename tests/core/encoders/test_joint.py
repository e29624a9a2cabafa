"""Models that join images and text, and image folders as people have them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

from tests import toys
from zerodiff_core.data.importing import ImportOptions, from_images
from zerodiff_core.encoders.backbone import fetch_backbone
from zerodiff_core.encoders.hub import library
from zerodiff_core.encoders.sentences import TEMPERATURE, class_vectors, fetch_class_encoder
from zerodiff_core.errors import InputError
from zerodiff_core.estimator import ZeroShotClassifier
from zerodiff_core.evaluation.train import recipes_for, train_one
from zerodiff_core.stages.frozen import Frozen
from zerodiff_sweep.cli import main

WORDS = ["a", "photo", "of", "colour", *map(str, range(16))]
IMAGE = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joint")
    toys.images(folder / "photos")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_our_scores_are_the_models_own_logits(tmp_path, kind):
    name = toys.joint_model(tmp_path, kind, WORDS)
    encoder, whole = fetch_backbone(name).load(toys.CPU), library().AutoModel.from_pretrained(name).eval()
    padding = {"padding": "max_length", "max_length": 8} if kind == "siglip" else {"padding": True}
    ids = library().AutoTokenizer.from_pretrained(name)(["colour 1", "a photo of 2"], **padding)
    pixels = (torch.tensor(encoder.prepare(IMAGE)) / 255 - torch.tensor([0.485, 0.456, 0.406])) / 0.5
    logits = whole(torch.tensor(ids["input_ids"]), pixels.permute(2, 0, 1)[None]).logits_per_image.detach()
    ours = encoder.encode([IMAGE]) @ class_vectors([["Colour 1"], ["a photo of 2"]], fetch_class_encoder(name)).T
    torch.testing.assert_close(ours / TEMPERATURE, logits - getattr(whole, "logit_bias", 0), atol=1e-4, rtol=0)


REAL = """
import sys, torch, transformers
from tests.core.encoders.test_joint import *
name = "google/siglip-base-patch16-224"
try:
    encoder = fetch_backbone(name).load(toys.CPU)
except InputError:
    sys.exit(77)
whole = transformers.AutoModel.from_pretrained(name)
pixels = transformers.SiglipImageProcessorPil.from_pretrained(name)(IMAGE, return_tensors="pt")["pixel_values"]
file = transformers.utils.cached_file(name, "tokenizer.json")
tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=file, pad_token="</s>")
ids = tokenizer(["a photo of noise.", "a rose"], padding="max_length", max_length=64, return_tensors="pt")["input_ids"]
logits = (whole(ids, pixels).logits_per_image - whole.logit_bias).detach()
ours = encoder.encode([IMAGE]) @ class_vectors([["A photo of noise."], ["a rose"]], fetch_class_encoder(name)).T
torch.testing.assert_close(ours / TEMPERATURE, logits, atol=0.01, rtol=0)
"""


@pytest.mark.slow
def test_the_real_siglip_gives_its_own_logits():
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    status = subprocess.run([sys.executable, "-c", REAL], env=online, cwd=Path(toys.__file__).parents[1]).returncode
    if status == 77:
        pytest.skip("the model hub does not serve SigLIP here")
    assert status == 0


@pytest.mark.slow
def test_a_swin_gets_a_size_that_it_can_take_or_a_reason(tmp_path):
    config = library().AutoConfig.for_model("swin", embed_dim=8, depths=[1] * 4, num_heads=[1] * 4)
    library().AutoModel.from_config(config).save_pretrained(tmp_path)
    assert normalize(fetch_backbone(str(tmp_path)).load(toys.CPU).encode([IMAGE])).shape == (1, 64)
    with pytest.raises(InputError, match="at least 224 pixels"):
        fetch_backbone(str(tmp_path), 128)


@pytest.mark.slow
def test_names_that_mean_nothing_cost_nothing_and_each_image_is_encoded_once(folder, tmp_path, runtime, monkeypatch):
    data, _ = from_images(folder / "photos", str(folder / "photos.csv"), tmp_path, ImportOptions())
    backbone, joint = toys.backbone(tmp_path / "net"), toys.joint_model(tmp_path / "joint", "siglip", WORDS)
    encode, encoded, scores = Frozen._encode, [], []
    monkeypatch.setattr(Frozen, "_encode", lambda self, rows: encoded.extend(rows) or encode(self, rows))
    for weight in ({}, {"names.weight": 0}):
        settings = {"extractor.backbone": backbone, "extractor.joint": joint, "extractor.size": 16} | weight
        model, metrics = train_one(data, recipes_for(data, "eszsl", "fast", settings), runtime)
        scores.append(metrics["h"])
    assert scores[0] > scores[1] - 5 > 40 and sorted(encoded) == sorted([*range(96)] * 2)
    model.save(tmp_path / "model")
    assert main(["evaluate", f"{tmp_path}/model", f"{folder}/photos/test", f"--out={tmp_path}/scores.json"]) == 0
    assert pd.read_json(tmp_path / "scores.json", typ="series")["h"] == pytest.approx(scores[1])


@pytest.mark.slow
def test_photos_with_no_labels_give_a_model_of_names_alone(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder / "photos/test/colour 0", "loose")
    joint = toys.joint_model(tmp_path / "joint", "clip", WORDS)
    Path("names.csv").write_text("name\ncolour 0\ncolour 1\n")
    assert main(["data", "import", "--images=loose", "--classes=names.csv", f"--text-model={joint}", "--out=data"]) == 0
    assert (
        main(["train", "--data=data", "--set=extractor.backbone=", f"--set=extractor.joint={joint}", "--out=run"]) == 0
    )
    model, paths = ZeroShotClassifier.load("run"), sorted(folder.glob("photos/test/colour [01]/*"))
    labels = [path.parent.name for path in paths]
    assert model.adapt(paths[::2], labels[::2]).score(paths[1::2], labels[1::2]) == 1


def test_a_flat_folder_with_a_table_of_labels_and_an_unlabelled_test_folder(folder, tmp_path):
    table, photos = str(folder / "photos.csv"), sorted((folder / "photos").rglob("*.png"))
    whole, _ = from_images(folder / "photos", table, tmp_path, ImportOptions())
    (tmp_path / "flat").mkdir()
    for at, path in enumerate(photos):
        shutil.copy(path, tmp_path / "flat" / f"{at}.png")
    labels = {"Id": range(96), "Label": [p.parent.name for p in photos], "split": [p.parts[-3] for p in photos]}
    pd.DataFrame(labels)[::-1].to_csv(tmp_path / "labels.csv", index=False)
    assert (
        from_images(tmp_path / "flat", table, tmp_path, ImportOptions(tmp_path / "labels.csv"))[0].hashes
        == whole.hashes
    )

    shutil.copytree(folder / "photos/train", tmp_path / "kaggle/train")
    shutil.copytree(folder / "photos/test/colour 0", tmp_path / "kaggle/test")
    data, notes = from_images(tmp_path / "kaggle", table, tmp_path, ImportOptions(prompt="the {}"))
    assert (
        len(data.labels) == 48 and "6 samples have no class" in notes[-1] and data.class_texts[0] == ("the colour 0",)
    )
    with pytest.raises(InputError, match="the prompt needs"):
        from_images(tmp_path / "kaggle", table, tmp_path, ImportOptions(prompt="a photo"))
