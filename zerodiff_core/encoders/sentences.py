"""Descriptions as vectors: the mean of a sentence model's tokens, at unit length."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from zerodiff_core.encoders import hub

TYPES = "bert", "mpnet", "roberta", "xlm-roberta", "distilbert"
BATCH = 16


@torch.no_grad()
def embed_sentences(sentences: Sequence[str], model: str) -> NDArray[np.float32]:
    network, tokenizer = hub.network(model, TYPES), hub.pretrained("AutoTokenizer", model)
    longest = min(tokenizer.model_max_length, 512)
    means = []
    for start in range(0, len(sentences), BATCH):
        batch = [" ".join(sentence.split()) for sentence in sentences[start : start + BATCH]]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=longest, return_tensors="pt")
        means.append((network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1))
    return torch.nn.functional.normalize(torch.cat(means)).numpy()
