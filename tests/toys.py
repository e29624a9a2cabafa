"""Small data whose features follow from the semantics, and settings that learn it in a blink."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import torch
from PIL import Image

from zerodiff_core.data.dataset import Dataset
from zerodiff_core.data.splits import class_folds, final_split
from zerodiff_core.evaluation.protocol import confirm, validate
from zerodiff_core.methods import METHODS, find_method
from zerodiff_core.methods.recipe import ENCODER_ALONE, Recipe
from zerodiff_core.runtime.cache import Cache
from zerodiff_core.runtime.context import Runtime
from zerodiff_core.runtime.hardware import Hardware
from zerodiff_core.schema import leaves
from zerodiff_core.stages.model import Problem
from zerodiff_core.stages.model_trainer import ModelTrainer

STORED = Path(__file__).with_name("stored")
SEEN, UNSEEN, TEST_ROWS = 24, 6, 5
SIZES = {"hidden": 48, "critic_hidden": 8, "length": 40, "unit": "iterations", "batch": 32, "critic_steps": 1}
TINY = {f"{stage}.{name}": value for stage in ("drg", "dfg") for name, value in SIZES.items()} | {
    "head.width": 12,
    "head.hidden": 32,
    "head.iterations": 20,
    "head.batch": 32,
    "checkpoints": 2,
    "synthesis.n_syn": 20,
}
TINY_MODEL = {f"model.{name}": 32 for name in ("hidden", "critic_hidden", "batch", "embedding", "condition")} | {
    "model.comparator_hidden": 8,
    "model.relation_hidden": 8,
    "model.length": 120,
    "model.unit": "iterations",
}
EXAMPLE, SCORER, VARIANT = (
    str(Path(__file__).parents[1] / "examples" / f"{name}.py") for name in ("cvae", "two_towers", "mean_matching")
)
ON_FEATURES = [name for name in METHODS if name != ENCODER_ALONE]
MODELS = [name for name in METHODS if "model.lr" in leaves(find_method(name).schema)]  # the trained baselines
CPU = Hardware("cpu", "float32", 1)


def dataset(rows=12, width=20, noise=0.7, seed=0):
    rng = np.random.default_rng(seed)
    semantics = rng.normal(size=(SEEN + UNSEEN, 5))
    labels = np.concatenate([np.repeat(np.arange(SEEN), rows), np.repeat(np.arange(SEEN + UNSEEN), TEST_ROWS)])
    unit = semantics / np.linalg.norm(semantics, axis=1, keepdims=True)
    features = 2 * unit[labels] @ rng.normal(size=(5, width)) + noise * rng.normal(size=(len(labels), width))
    trainval, test_seen, test_unseen = np.split(np.arange(len(labels)), [SEEN * rows, SEEN * (rows + TEST_ROWS)])
    names = tuple(f"class {c}" for c in range(len(semantics)))
    arrays = features.astype(np.float32), labels, semantics.astype(np.float32)
    return Dataset("toy", "att", *arrays, names, trainval, test_seen, test_unseen)


def xlsa_files(data):
    """The variables of each file, as the field stores them."""
    splits = {f"{name}_loc": getattr(data, name) for name in ("trainval", "test_seen", "test_unseen")}
    return {
        "res101.mat": {"features": data.features.T.astype(float), "labels": data.labels[:, None] + 1},
        "att_splits.mat": {name: (rows[:, None] + 1).astype(np.uint16) for name, rows in splits.items()}
        | {"att": data.semantics.T.astype(float), "allclasses_names": np.array(data.class_names, object)[:, None]},
    }


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, variables in files.items():
        scipy.io.savemat(folder / name, variables, appendmat=False)
    return str(folder)


def frames(data=None):
    """The two tables of a user who has no samples of the unseen classes."""
    data = data or dataset()
    features = pd.DataFrame(data.features[data.trainval].astype(float).round(3)).add_prefix("f")
    features.insert(0, "label", np.take(data.class_names, data.labels[data.trainval]))
    classes = pd.DataFrame(data.semantics.astype(float).round(3), pd.Index(data.class_names, name="name")).add_prefix(
        "a"
    )
    return features, classes.reset_index()


def backbone(folder, kind="resnet"):
    """A network of a real type, small and with random weights."""
    from zerodiff_core.encoders.hub import library

    staged = {"hidden_sizes": [8, 16], "depths": [1, 1]}
    flat = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    sizes = {
        "resnet": staged | {"embedding_size": 8},
        "regnet": staged | {"embedding_size": 8, "groups_width": 8},
        "convnext": staged | {"num_stages": 2},
        "convnextv2": staged | {"num_stages": 2},
        "vit": flat | {"intermediate_size": 16},
        "dinov2": flat,
        "dinov2_with_registers": flat,
        "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2, "image_size": 32},
    }
    torch.manual_seed(0)
    config = library().AutoConfig.for_model(kind, **sizes[kind])
    library().AutoModelForImageClassification.from_config(config).save_pretrained(folder)
    return str(folder)


def sentence_model(folder, words, pooling=None):
    """Small and with random weights, so texts are near each other where they share words."""
    from zerodiff_core.encoders.hub import library

    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    library().BertTokenizer(vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    network = library().BertModel(library().BertConfig(vocab_size=len(vocabulary), max_position_embeddings=16, **sizes))
    network.embeddings.word_embeddings.weight.data *= 10
    network.save_pretrained(folder)
    if pooling:
        modules = [{"path": "", "type": "models.Transformer"}, {"path": "1_Pooling", "type": "models.Pooling"}]
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
        (folder / "modules.json").write_text(json.dumps(modules))
    return str(folder)


def joint_model(folder, kind, words):
    """SigLIP or CLIP, small and with random weights."""
    from zerodiff_core.encoders.hub import library

    sentence_model(folder, words)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    text = sizes | {"vocab_size": len(words) + 5, "max_position_embeddings": 8, "eos_token_id": 3, "bos_token_id": 2}
    config = library().AutoConfig.for_model(
        kind, text_config=text | {"pad_token_id": 0}, vision_config=sizes | {"image_size": 16, "patch_size": 8}
    )
    library().AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"size": {"height": 16, "width": 16}, "image_std": [0.5] * 3})
    )
    return str(folder)


def images(folder, rows=6):
    """Squares of 16 colours with noise, of which four have only test images. Returns the table of classes."""
    rng = np.random.default_rng(0)
    colours = pd.DataFrame(rng.integers(30, 226, (16, 3)), columns=["red", "green", "blue"]).rename("colour {}".format)
    for index, (name, colour) in enumerate(colours.iterrows()):
        for row in range(rows):
            path = folder / ("test" if index < 4 or row < 2 else "train") / name / f"{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((colour.to_numpy() + rng.integers(-30, 30, (24, 20, 3))).astype(np.uint8)).save(path)
    colours.to_csv(table := folder.with_suffix(".csv"), index_label="name")
    return table


def recipe(changes=None, preset="fast", space=None):
    return Recipe.of("zerodiff", preset, "toy", TINY | (changes or {}), space or {})


def recipe_of(method, changes=None, preset="fast"):
    """Of any method, or of a plug-in's file. Changes to settings that it lacks are left out."""
    name, source = (Path(method).stem, Path(method).read_text()) if method.endswith(".py") else (method, "")
    known = leaves(find_method(name, source).schema)
    fixed = {key: value for key, value in (TINY | TINY_MODEL | (changes or {})).items() if key in known}
    return Recipe.of(name, preset, "toy", fixed, {}, source)


def runtime(folder, hardware=CPU, **options):
    return Runtime(hardware, Cache(folder), **options)


def trial(data, recipe, runtime, ratio=1.0, folds=2, seed=0):
    """The whole protocol for one recipe: its choice, and its confirmation."""
    *_, choice = validate(data, class_folds(data, ratio, folds), recipe, runtime)
    return choice, confirm(data, final_split(data, ratio, seed), recipe, choice, runtime)


def gan_trainer(method, changes, preset, stage, rows, hardware=CPU):
    """Of ZeroDiff's or ZeroDiff++'s DRG or DFG, on x, r, labels and a."""
    settings, kind = recipe_of(method, changes, preset).build({}), find_method(method).model
    x, r, labels, a = (tensor.to(hardware.device) for tensor in rows)
    problem = Problem(x, labels, a, a[:0], preset != "fast", r)
    return ModelTrainer((kind if stage == "dfg" else kind.drg)(problem, getattr(settings, stage)), hardware)


def same_tensors(first, second):
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


def model(method, changes=None, device="cpu", problem=None, preset="fast"):
    """A baseline's networks, on random rows of nine classes."""
    torch.manual_seed(0)
    tensors = torch.rand(54, 11), torch.arange(54) % 9, torch.randn(9, 7), torch.randn(2, 7)
    problem = problem or Problem(*(tensor.to(device) for tensor in tensors), bounded=preset != "fast")
    return find_method(method).model(problem, recipe_of(method, changes, preset).build({}).model)
