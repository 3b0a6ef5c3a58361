"""Batched coreference resolution with a `coref` archive. The output equals its predictor's."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import torch
from allennlp.data import Batch, Instance
from allennlp.nn.util import move_to_device
from overrides import overrides
from torch import Tensor

from rationale_plugins.common.errors import InputError
from rationale_plugins.graphs.annotators import CoreferenceAnnotator
from rationale_plugins.graphs.annotators.archived import ArchivedModel
from rationale_plugins.graphs.coref_instances import CorefInstanceBuilder
from rationale_plugins.graphs.parse import Cluster, Parse
from rationale_plugins.graphs.windows import merge_clusters, split_windows

MAX_BATCH_WORDS = 3000
MIN_WINDOW_WORDS = 10


@CoreferenceAnnotator.register("coref")
class CorefAnnotator(CoreferenceAnnotator):
    """Runs the `coref` model in `archive`: a file, a run directory or a URL.

    `precision` is the encoder's, and `cuda_device` defaults to a GPU if there is one. A text of
    more than `window` words is split into windows that overlap by half.
    """

    def __init__(
        self,
        archive: str,
        precision: str = "auto",
        cuda_device: int | None = None,
        window: int = 600,
        serialization_dir: str | None = None,
    ) -> None:
        if window < MIN_WINDOW_WORDS:
            raise InputError(f"window must be at least {MIN_WINDOW_WORDS} words; got {window}")
        self._archive = ArchivedModel(archive, "coref", precision, cuda_device, serialization_dir)
        self._window = window

    @overrides
    def save_bundle(self, serialization_dir: str) -> None:
        self._archive.save_bundle(serialization_dir)

    @overrides
    def identity(self) -> str:
        return f"1 {self._archive.compute_identity()} {self._window}"

    @overrides
    def __call__(self, parses: Sequence[Parse]) -> Sequence[Sequence[Any]]:
        return self._resolver.predict_clusters(parses, self._window)

    @cached_property
    def _resolver(self) -> _Resolver:
        return _Resolver(*self._archive.load_model_and_reader())


class _Window(NamedTuple):
    length: int
    text_index: int
    start: int
    sentences: list[list[str]]


class _PassThroughEmbedder(torch.nn.Module):
    """Replaces the model's embedder, so that the model accepts precomputed word vectors."""

    def forward(self, text: dict[str, dict[str, Tensor]]) -> Tensor:
        return text["words"]["vectors"]


class _Resolver:
    """Embeds windows of any length together, but resolves only equally long ones together.

    The number of spans that the model retains depends on the longest text in its batch.
    """

    def __init__(self, model: Any, reader: Any) -> None:
        self._model, self._build_instance = model, CorefInstanceBuilder(reader)
        self._embedder = model._text_field_embedder
        model._text_field_embedder = _PassThroughEmbedder()

    def predict_clusters(self, parses: Sequence[Parse], size: int) -> list[Sequence[Cluster]]:
        windows = []
        for text_index, parse in enumerate(parses):
            for spans in split_windows(parse.sentences, size, size // 2):
                offset, length = spans[0][0], spans[-1][1] - spans[0][0]
                # A link needs two retained spans, and the model fails if it retains none.
                if length * self._model._spans_per_word >= 2:
                    sentences = [parse.words[start:end] for start, end in spans]
                    windows.append(_Window(length, text_index, offset, sentences))
        text_clusters: list[list[Cluster]] = [[] for _ in parses]
        for batch in _iter_batches(sorted(windows)):
            instances = [self._build_instance(window.sentences) for window in batch]
            for window, clusters in zip(batch, self._resolve_batch(instances), strict=True):
                text_clusters[window.text_index] += [
                    [(window.start + start, window.start + last + 1) for start, last in cluster]
                    for cluster in clusters
                ]
        return [merge_clusters(clusters) for clusters in text_clusters]

    @torch.no_grad()
    def _resolve_batch(self, instances: list[Instance]) -> list[Any]:
        """Return the clusters of `instances`, which are sorted by length, with inclusive ends."""
        batch = Batch(instances)
        batch.index_instances(self._model.vocab)
        inputs = move_to_device(batch.as_tensor_dict(), self._model._get_prediction_device())
        # Shape: (batch, max_words, hidden)
        vectors = self._embedder(inputs["text"])
        lengths = [len(instance["text"]) for instance in instances]
        clusters = []
        for length, group in groupby(range(len(instances)), lengths.__getitem__):
            indices = list(group)
            # Shape: (group, length, hidden)
            words = vectors[indices, :length]
            text = {"words": {"vectors": words, "mask": words.new_ones(words.shape[:2]).bool()}}
            span_count = max(len(instances[index]["spans"].tensor) for index in indices)
            outputs = self._model(text, inputs["spans"][indices, :span_count])
            clusters += self._model.make_output_human_readable(outputs)["clusters"]
        return clusters


def _iter_batches(sorted_windows: list[_Window]) -> Iterator[list[_Window]]:
    batch: list[_Window] = []
    for window in sorted_windows:
        if batch and (len(batch) + 1) * window.length > MAX_BATCH_WORDS:
            yield batch
            batch = []
        batch.append(window)
    if batch:
        yield batch
