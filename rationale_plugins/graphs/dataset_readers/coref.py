"""A dataset reader for allennlp-models' `coref`, for OntoGUM as JSONL."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

from allennlp.data import DatasetReader, Instance
from allennlp_models.coref.dataset_readers.conll import ConllCorefReader
from overrides import overrides

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.ontogum import read_documents
from rationale_plugins.graphs.coref_instances import CorefInstanceBuilder
from rationale_plugins.graphs.parse import WordSpan
from rationale_plugins.graphs.windows import merge_clusters, split_windows

MIN_DOCUMENT_WORDS = 10


@DatasetReader.register("ontogum")
class OntoGumReader(ConllCorefReader):
    """Yields one instance per document, or one per `window` words of whole sentences.

    The other parameters are those of `ConllCorefReader`.
    """

    def __init__(self, window: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._window = window

    @overrides(check_signature=False)
    def _read(self, file_path: Any) -> Iterable[Instance]:
        build_instance = CorefInstanceBuilder(self)
        for document in read_documents(str(file_path)):
            words = [word for sentence in document.sentences for word in sentence]
            if len(words) < MIN_DOCUMENT_WORDS:
                raise InputError(
                    f"{document.origin}: the coreference model requires at least "
                    f"{MIN_DOCUMENT_WORDS} words in a document; got {len(words)} words"
                )
            sentences = list(pairwise(accumulate(map(len, document.sentences), initial=0)))
            clusters = merge_clusters(document.clusters)
            for window in _split_training_windows(sentences, self._window or len(words)):
                clipped = [_clip_cluster(spans, window[0][0], window[-1][1]) for spans in clusters]
                yield build_instance(
                    [words[start:end] for start, end in window],
                    [cluster for cluster in clipped if len(cluster) > 1],
                )


def _clip_cluster(cluster: list[WordSpan], offset: int, limit: int) -> list[WordSpan]:
    """Return the mentions between the word indices `offset` and `limit`, relative to `offset`."""
    mentions = ((start, end) for start, end in cluster if offset <= start < end <= limit)
    return [(start - offset, end - offset) for start, end in mentions]


def _split_training_windows(sentences: list[WordSpan], size: int) -> list[list[WordSpan]]:
    """Merge a short last window into the previous one, since the model fails on very few words."""
    *windows, last = split_windows(sentences, size)
    if windows and last[-1][1] - last[0][0] < size // 3:
        last = windows.pop() + last
    return [*windows, last]
