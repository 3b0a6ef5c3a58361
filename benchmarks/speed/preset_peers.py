"""The shortest programs that do each preset's job with its checkpoints, on another runtime.

They do less than the presets: they find no minimal rationale, and check no number or name.

python benchmarks/speed/preset_peers.py PRESET RUNTIME ONNX_DIRECTORY INPUT_FILE
"""

import json
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import runtimes
from harness import DEVICE, System
from sentencex import segment

BATCH_SIZE = 8 if DEVICE == "cpu" else 256
_PREMISE_SENTENCE_COUNT = 3
# `claims` and `responses` use the same two checkpoints.
_load_runtime = lru_cache(2 * len(runtimes.RUNTIMES))(runtimes.load_runtime)


def build_peer(preset: str, runtime: str, onnx_directory: Path) -> System:
    """Return a system that takes the input rows of `preset`, and runs on `runtime`."""
    if preset == "questions":
        answer = _load_runtime(runtime, runtimes.QA_CHECKPOINT, onnx_directory)
        return lambda rows: answer([(row["question"], row["context"]) for row in rows], BATCH_SIZE)
    rank = _load_runtime(runtime, runtimes.RANKER_CHECKPOINT, onnx_directory)
    classify = _load_runtime(runtime, runtimes.NLI_CHECKPOINT, onnx_directory)

    def check_rows(rows: Sequence[Any]) -> list[Any]:
        """Classify each claim once, against the sentences that the ranker scores highest."""
        row_claims = [_split_claims(row) for row in rows]
        claims = [claim for claims in row_claims for claim in claims]
        ranker_pairs = [(claim, text) for claim, sentences in claims for text in sentences]
        scores, pairs = iter(rank(ranker_pairs, BATCH_SIZE)[:, 0]), []
        for claim, sentences in claims:
            order = np.argsort(list(islice(scores, len(sentences))))
            best_indices = sorted(order[-_PREMISE_SENTENCE_COUNT:])
            pairs.append((" ".join(sentences[index] for index in best_indices), claim))
        labels = iter(classify(pairs, BATCH_SIZE).argmax(1).tolist())
        return [list(islice(labels, len(claims))) for claims in row_claims]

    return check_rows


def _split_claims(row: dict[str, Any]) -> list[tuple[str, list[str]]]:
    """Return each claim of `row` with the sentences to check it against."""
    if "claim" in row:
        return [(row["claim"], row["document"])]
    sentences = [text for document in row["documents"] for text in _split_sentences(document)]
    return [(claim, sentences) for claim in _split_sentences(row["response"])]


def _split_sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in segment("en", text) if sentence.strip()]


if __name__ == "__main__":
    preset, runtime, onnx_directory, input_file = sys.argv[1:]
    rows = list(map(json.loads, Path(input_file).read_text().splitlines()))
    print(*map(json.dumps, build_peer(preset, runtime, Path(onnx_directory))(rows)), sep="\n")
