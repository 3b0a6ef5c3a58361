"""Batched semantic role labelling with an `srl_bert` archive. The output equals its predictor's."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, batched
from typing import Any, NamedTuple

import numpy as np
import torch
from overrides import overrides
from torch.nn.utils.rnn import pad_sequence

from rationale_plugins.encoding.tokenizer import Tokens
from rationale_plugins.graphs.annotators import FrameAnnotator
from rationale_plugins.graphs.annotators.archived import ArchivedModel
from rationale_plugins.graphs.parse import VERB_POS, Frame, Parse
from rationale_plugins.graphs.tags import convert_tags_to_frame, decode_bio

BATCH_SIZE = 256


@FrameAnnotator.register("srl")
class SrlAnnotator(FrameAnnotator):
    """Runs the `srl_bert` model in `archive`: a file, a run directory or a URL.

    `precision` is the encoder's, and `cuda_device` defaults to a GPU if there is one.
    """

    def __init__(
        self,
        archive: str,
        precision: str = "auto",
        cuda_device: int | None = None,
        serialization_dir: str | None = None,
    ) -> None:
        self._archive = ArchivedModel(
            archive, "srl_bert", precision, cuda_device, serialization_dir
        )

    @overrides
    def save_bundle(self, serialization_dir: str) -> None:
        self._archive.save_bundle(serialization_dir)

    @overrides
    def identity(self) -> str:
        return f"1 {self._archive.compute_identity()}"

    @overrides
    def __call__(self, parses: Sequence[Parse]) -> Sequence[Sequence[Any]]:
        return self._labeller.predict_frames(parses)

    @cached_property
    def _labeller(self) -> _Labeller:
        return _Labeller(*self._archive.load_model_and_reader())


class _VerbInput(NamedTuple):
    """One verb with its sentence, or with the window of it that fits the encoder."""

    text_index: int
    window_start: int
    # Relative to `window_start`.
    verb_index: int
    tokens: Tokens
    # The index in `tokens` of each word's first wordpiece.
    offsets: list[int]


class _Labeller:
    def __init__(self, model: Any, reader: Any) -> None:
        self._model, self._tokenizer = model, reader.bert_tokenizer
        labels_by_index = model.vocab.get_index_to_token_vocabulary("labels")
        self._labels = [labels_by_index[index] for index in range(len(labels_by_index))]
        self._token_budget = model.bert_model.config.max_position_embeddings - 2
        self._cls_id, self._sep_id = self._tokenizer.cls_token_id, self._tokenizer.sep_token_id
        self._get_word_ids = lru_cache(maxsize=1 << 16)(self._tokenize_word)

    def predict_frames(self, parses: Sequence[Parse]) -> list[list[Frame]]:
        inputs = [verb for entry in enumerate(parses) for verb in self._iter_inputs(*entry)]
        inputs.sort(key=lambda verb: len(verb.tokens.ids))
        text_frames: list[list[Frame]] = [[] for _ in parses]
        for batch in batched(inputs, BATCH_SIZE, strict=False):
            paths = self._predict_label_ids([verb.tokens for verb in batch])
            for verb, label_ids in zip(batch, paths, strict=True):
                tags = [self._labels[label_ids[offset]] for offset in verb.offsets]
                frame = convert_tags_to_frame(tags, verb.verb_index, verb.window_start)
                text_frames[verb.text_index].append(frame)
        return [sorted(frames, key=lambda frame: frame[0]) for frames in text_frames]

    @torch.no_grad()
    def _predict_label_ids(self, batch: list[Tokens]) -> list[list[int]]:
        lengths = [len(tokens.ids) for tokens in batch]
        # Shape: (tokens, labels)
        logits = self._model.tag_projection_layer(
            self._model.bert_model.packed_encoder.encode_tokens(batch)
        )
        # Shape: (batch, max_length, labels). Upstream sums probabilities, not log-probabilities.
        scores = pad_sequence(list(logits.softmax(1).cpu().split(lengths)), batch_first=True)
        return decode_bio(scores.numpy(), lengths, self._labels).tolist()

    def _tokenize_word(self, word: str) -> list[int]:
        # The upstream reader lowercases only if the encoder's name contains "uncased".
        word = word.lower() if self._tokenizer.do_lower_case else word
        wordpieces = self._tokenizer.wordpiece_tokenizer.tokenize(word)[: self._token_budget]
        return [self._tokenizer.vocab[wordpiece] for wordpiece in wordpieces]

    def _iter_inputs(self, text_index: int, parse: Parse) -> Iterator[_VerbInput]:
        for origin, sentence_end in parse.sentences:
            word_ids = [self._get_word_ids(word) for word in parse.words[origin:sentence_end]]
            ids = [wordpiece_id for word in word_ids for wordpiece_id in word]
            boundaries = list(accumulate(map(len, word_ids), initial=0))
            # The word indices below are relative to `origin`, the start of the sentence.
            for verb in (i for i in range(len(word_ids)) if parse.pos[origin + i] in VERB_POS):
                start, end = _find_window(boundaries, verb, self._token_budget)
                window = [self._cls_id, *ids[boundaries[start] : boundaries[end]], self._sep_id]
                offsets = [index - boundaries[start] + 1 for index in boundaries[start : end + 1]]
                tokens = Tokens(np.array(window, np.int32), np.zeros(len(window), np.int32))
                # The type IDs mark the verb.
                tokens.type_ids[offsets[verb - start] : offsets[verb - start + 1]] = 1
                yield _VerbInput(text_index, origin + start, verb - start, tokens, offsets[:-1])


def _find_window(boundaries: list[int], verb: int, token_budget: int) -> tuple[int, int]:
    """Return the longest word span around `verb` with at most `token_budget` wordpieces.

    Word i has the wordpieces from `boundaries[i]` to `boundaries[i + 1]`.
    """
    center = (boundaries[verb] + boundaries[verb + 1] + 1) // 2
    first_wordpiece = min(center - token_budget // 2, boundaries[-1] - token_budget)
    start = min(bisect_left(boundaries, first_wordpiece), verb)
    return start, bisect_right(boundaries, boundaries[start] + token_budget) - 1
