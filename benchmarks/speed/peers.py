"""The systems that a user could run in place of our selector, with the same weights."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import runtimes
import torch
from harness import System
from runtimes import Pairs
from transformers import AutoModelForSequenceClassification, AutoTokenizer


class _ClsPooler(torch.nn.Module):
    """Replaces BERT's pooler, which our models do not have."""

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return states[:, 0]


def export_checkpoint(model: Any, tokenizer: Any, directory: Path) -> None:
    """Save our BERT selector as a Hugging Face classifier."""
    config = model.encoder.transformer.config
    config.num_labels = len(model.labels)
    classifier = AutoModelForSequenceClassification.from_config(config)
    classifier.bert.load_state_dict(model.encoder.transformer.state_dict(), strict=False)
    classifier.classifier.load_state_dict(model.classifier.state_dict())
    classifier.save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def export_onnx(directory: Path) -> None:
    """Convert the checkpoint in `directory` to `fp32.onnx` and `int8.onnx`, with fused layers."""
    model = _load_model(directory, attn_implementation="eager")
    runtimes.export_onnx(model, AutoTokenizer.from_pretrained(directory), directory)


def build_paper_baseline(directory: Path) -> System:
    """Return Hugging Face's module in fp32, with one padded document a batch."""
    model, tokenizer = _load_model(directory), AutoTokenizer.from_pretrained(directory)

    def compute_logits(pairs: Pairs) -> np.ndarray:
        batch = tokenizer(pairs, padding=True, truncation=True, max_length=512, return_tensors="pt")
        return model(**batch).logits.numpy()

    select = _build_selector(compute_logits)
    return lambda rows: [select([row])[0] for row in rows]


def build_cross_encoder(directory: Path, batch_size: int) -> System:
    """Return `CrossEncoder` with bf16 weights. It sorts its inputs by length."""
    encoder = runtimes.load_cross_encoder(str(directory), torch.bfloat16)
    encoder.model.bert.pooler = _ClsPooler()
    return _build_selector(partial(runtimes.run_cross_encoder, encoder, batch_size=batch_size))


def build_onnx_runtime(directory: Path, precision: str, batch_size: int) -> System:
    """Return ONNX Runtime on a CPU, with batches sorted by their number of wordpieces."""
    tokenizer = AutoTokenizer.from_pretrained(directory)
    forward = runtimes.create_onnx_forward(directory / f"{precision}.onnx")
    return _build_selector(
        partial(runtimes.classify_pairs, tokenizer, forward, batch_size=batch_size)
    )


def _load_model(directory: Path, **options: Any) -> Any:
    model = AutoModelForSequenceClassification.from_pretrained(directory, **options)
    model.bert.pooler = _ClsPooler()
    return model


def _build_selector(compute_logits: Callable[[Pairs], np.ndarray]) -> System:
    """Return a system that gives each row's label index and sentence index (-1 for no sentence)."""

    def select_sentences(rows: Sequence[Any]) -> list[Any]:
        pairs = [(row["query"], text) for row in rows for text in ("", *row["document"])]
        ends = np.cumsum([len(row["document"]) + 1 for row in rows])
        row_logits = np.split(compute_logits(pairs), ends[:-1])
        maxima = [divmod(int(logits.argmax()), logits.shape[1]) for logits in row_logits]
        return [(label, candidate - 1) for candidate, label in maxima]

    return select_sentences
