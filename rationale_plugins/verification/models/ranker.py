"""Ranks a document's sentences for a claim, with a frozen cross-encoder or by shared terms."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple, Self

import torch

from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.structure import analyze_structure
from rationale_plugins.selection.dataset_readers.sentence_candidates import normalize_text
from rationale_plugins.verification.modules.file_ranking import keep_best_files
from rationale_plugins.verification.modules.retrieval import (
    Retrieved,
    Shortlist,
    build_shortlist,
    select_sentences,
)

_COMPONENT = "ranker"
_MAX_LENGTH = 256


class Query(NamedTuple):
    """A `claim`, and the `document` to retrieve from, or only its source `source_name`."""

    claim: str
    document: Document
    source_name: str | None = None


class Ranker(torch.nn.Module):
    """Retrieves sentences with the cross-encoder `config`, which is bundled with the run.

    Without `config`, sentences are ranked by their coverage of the claim's terms.
    """

    def __init__(self, config: EncoderConfig | None, serialization_dir: str | None) -> None:
        super().__init__()
        self.encoder = None
        if config is not None:
            self.encoder = config.build_encoder(serialization_dir, _COMPONENT, with_head=True)
            self._tokenizer = config.build_tokenizer(serialization_dir, _MAX_LENGTH, _COMPONENT)
            if (logit_count := self.encoder.transformer.config.num_labels) != 1:
                raise InputError(f"a ranker must have one logit; {config.name} has {logit_count}")
        self._cache: dict[Query, list[Retrieved]] = {}
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def retrieve_sentences(
        self, queries: Sequence[Query], max_count: int, use_cache: bool = False
    ) -> list[list[Retrieved]]:
        """Return at most `max_count` sentences for each of `queries`, in order of selection.

        `use_cache` stores the results, for queries that recur in every epoch.
        """
        results = self._cache if use_cache else {}
        keys = [query._replace(claim=normalize_text(query.claim)) for query in queries]
        shortlists = {key: build_shortlist(*key) for key in keys if key not in results}
        for key, scores in zip(shortlists, self._score_sentences(shortlists), strict=True):
            candidates = keep_best_files(key.document, shortlists[key], scores)
            results[key] = select_sentences(*candidates, max_count)
        return [results[key] for key in keys]

    @torch.no_grad()
    def _score_sentences(self, shortlists: dict[Query, Shortlist]) -> list[list[float]]:
        """Return the cross-encoder's logits for each of `shortlists`, or empty lists."""
        if self.encoder is None:
            return [[] for _ in shortlists]
        pairs = [
            (query.claim, analyze_structure(query.document).sentences[index])
            for query, shortlist in shortlists.items()
            for index in shortlist.indices
        ]
        # Claims that share a document share the tokenization of its sentences.
        texts = list(dict.fromkeys(chain.from_iterable(pairs)))
        ids = dict(zip(texts, self._tokenizer(list(map(normalize_text, texts))), strict=True))
        inputs = [self._tokenizer.layout.build_pair(ids[claim], ids[text]) for claim, text in pairs]
        scores = iter(self.encoder(inputs)[:, 0].tolist() if inputs else ())
        return [list(islice(scores, len(shortlist.indices))) for shortlist in shortlists.values()]
