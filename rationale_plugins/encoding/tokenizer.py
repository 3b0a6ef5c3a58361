"""Tokenization of each text once, and assembly of the wordpieces into encoder inputs."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Regex, Tokenizer, models, pre_tokenizers

from rationale_plugins.common.errors import InputError
from rationale_plugins.compat.gc_utils import pause_gc
from rationale_plugins.encoding import checkpoints
from rationale_plugins.formats.data_directory import expand_path

Ids = NDArray[np.int32]

ROBERTA_MODEL_TYPES = {"roberta", "xlm-roberta", "camembert"}


def get_position_offset(config: Any) -> int:
    """Return the first token's position ID in a packed encoder. RoBERTa's follows the pad ID."""
    return config.pad_token_id + 1 if config.model_type in ROBERTA_MODEL_TYPES else 0


class Tokens(NamedTuple):
    """One encoder input, with special tokens and without padding. Inputs may share arrays."""

    ids: Ids
    type_ids: Ids


class TokenizedText(NamedTuple):
    """A text's wordpieces, each with its character offsets and the index of its word."""

    text: str
    ids: Ids
    starts: Ids
    ends: Ids
    word_ids: Ids

    def find_token_spans(self, spans: Sequence[tuple[int, int]]) -> NDArray[np.int64]:
        """Return the wordpiece range that overlaps each character span, as (spans, 2).

        A range may be empty.
        """
        span_starts, span_ends = np.array(spans, np.int64).reshape(-1, 2).T
        start_indices = self.ends.searchsorted(span_starts, "right")
        end_indices = self.starts.searchsorted(span_ends).clip(start_indices)
        return np.stack([start_indices, end_indices], 1)

    def select_span(self, span: tuple[int, int]) -> TokenizedText:
        """Return only the wordpieces that overlap the character `span`."""
        indices = slice(*self.find_token_spans([span])[0])
        return TokenizedText(self.text, *(array[indices] for array in self[1:]))

    def remove_span(self, span: tuple[int, int]) -> TokenizedText:
        """Return the wordpieces that do not overlap the character `span`."""
        indices = slice(*self.find_token_spans([span])[0])
        return TokenizedText(self.text, *(np.delete(array, indices) for array in self[1:]))


@dataclass(frozen=True, eq=False)
class Template:
    """The special tokens and type IDs that a tokenizer adds to a fixed number of texts."""

    # The special tokens before, between and after the texts.
    special_tokens: tuple[Tokens, ...]
    text_type_ids: tuple[int, ...]

    @classmethod
    def from_encoding(cls, encoding: Encoding) -> Template:
        """Extract the template from the tokenizer's `encoding` of sample texts."""
        ids, type_ids = np.array(encoding.ids, np.int32), np.array(encoding.type_ids, np.int32)
        gaps, text_type_ids, start = [], [], 0
        for text_index in range(encoding.n_sequences):
            indices = np.flatnonzero(np.array(encoding.sequence_ids) == text_index)
            gaps.append(Tokens(ids[start : indices[0]], type_ids[start : indices[0]]))
            text_type_ids.append(int(type_ids[indices[0]]))
            start = int(indices[-1]) + 1
        return cls((*gaps, Tokens(ids[start:], type_ids[start:])), tuple(text_type_ids))

    def __len__(self) -> int:
        return sum(len(gap.ids) for gap in self.special_tokens)

    @cached_property
    def _id_slots(self) -> list[Any]:
        """The gaps' IDs at even indices. Each odd index is a placeholder for a text."""
        return [ids for gap in self.special_tokens for ids in (gap.ids, None)][:-1]

    def build_input(self, *texts: Ids) -> Tokens:
        """Return the encoder input for `texts`, without truncation."""
        segments = self._id_slots.copy()
        segments[1::2] = texts
        return Tokens(np.concatenate(segments), _build_type_ids(self, *map(len, texts)))


@lru_cache(maxsize=8192)
def _build_type_ids(template: Template, *text_lengths: int) -> Ids:
    segments = [template.special_tokens[0].type_ids]
    texts = zip(text_lengths, template.text_type_ids, template.special_tokens[1:], strict=True)
    for length, type_id, gap in texts:
        segments += [np.full(length, type_id, np.int32), gap.type_ids]
    return np.concatenate(segments)


@dataclass(frozen=True)
class Layout:
    """Builds encoder inputs of at most `max_length` tokens from one text or two."""

    single: Template
    pair: Template
    max_length: int

    @cached_property
    def single_budget(self) -> int:
        """The maximum wordpiece count of a single text."""
        return self.max_length - len(self.single)

    @cached_property
    def pair_budget(self) -> int:
        """The maximum total wordpiece count of two texts."""
        return self.max_length - len(self.pair)

    def truncate_lengths(self, first_length: int, second_length: int) -> tuple[int, int]:
        """Return both lengths after truncation to a pair. The longer text is truncated first."""
        budget = self.pair_budget
        first_length = min(first_length, max(budget - second_length, budget // 2))
        return first_length, min(second_length, budget - first_length)

    def build_single(self, text: Ids) -> Tokens:
        """Return the encoder input for `text`, truncated to `max_length`."""
        return self.single.build_input(text[: self.single_budget])

    def build_pair(self, first: Ids, second: Ids) -> Tokens:
        """Return the encoder input for the pair (`first`, `second`), truncated to `max_length`."""
        if len(first) + len(second) > self.pair_budget:
            first_length, second_length = self.truncate_lengths(len(first), len(second))
            first, second = first[:first_length], second[:second_length]
        return self.pair.build_input(first, second)


class WordpieceTokenizer:
    """A Hugging Face tokenizer that treats all input as text, even a literal `[SEP]`.

    `source` is a model name or a directory. `max_length` is reduced to the encoder's own limit.
    """

    def __init__(self, source: str, max_length: int) -> None:
        self._backend, length_limit = _load_backend(source, _get_file_versions(source))
        self.layout = Layout(
            Template.from_encoding(self._backend.encode("a")),
            Template.from_encoding(self._backend.encode("a", "b")),
            min(max_length, length_limit),
        )
        if self.layout.pair_budget < 2:
            raise InputError(
                f"max_length must be at least {len(self.layout.pair) + 2}, for the special tokens "
                f"and one wordpiece of each text; got {self.layout.max_length}"
            )

    def __call__(self, texts: Sequence[str]) -> list[Ids]:
        """Return the wordpiece IDs of each of `texts`, without special tokens."""
        # Set on each call, because pickling for a loader worker resets it.
        self._backend.encode_special_tokens = True
        encodings = self._backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    def tokenize_with_offsets(self, texts: Sequence[str]) -> list[TokenizedText]:
        """Tokenize `texts` with character offsets. A repeated text is tokenized once."""
        self._backend.encode_special_tokens = True
        distinct_texts = list(dict.fromkeys(texts))
        encodings = self._backend.encode_batch(distinct_texts, add_special_tokens=False)
        tokenized = {}
        for text, encoding in zip(distinct_texts, encodings, strict=True):
            starts, ends = np.array(encoding.offsets, np.int32).reshape(-1, 2).T
            ids, word_ids = np.array(encoding.ids, np.int32), np.array(encoding.word_ids, np.int32)
            tokenized[text] = TokenizedText(text, ids, starts, ends, word_ids)
        return [tokenized[text] for text in texts]

    def tokenize_segments(self, texts: Sequence[str]) -> Ids:
        """Return the wordpiece IDs of `texts`, joined by the encoder's separator tokens."""
        separator = self.layout.pair.special_tokens[1].ids
        return np.concatenate([ids for text in self(texts) for ids in (separator, text)][1:])


@lru_cache(maxsize=4)
@pause_gc()
def _load_backend(source: str, file_versions: frozenset) -> tuple[Tokenizer, int]:
    """Return the tokenizer of `source` and its length limit. `file_versions` is a cache key.

    A model and its dataset reader share the result, since a large vocabulary loads slowly.
    """
    config = checkpoints.load_config(source)
    tokenizer = checkpoints.load_tokenizer(source, config)
    backend: Tokenizer = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    _split_special_token_literals(backend)
    position_limit = checkpoints.get_position_limit(config) or sys.maxsize
    return backend, min(position_limit, tokenizer.model_max_length)


def _get_file_versions(source: str) -> frozenset[tuple[str, int, int, int]]:
    """Return each file's name, inode, size and change time, if `source` is a directory."""
    statuses = {
        path.name: path.stat() for path in Path(expand_path(source)).glob("*") if path.is_file()
    }
    return frozenset(
        (name, status.st_ino, status.st_size, status.st_ctime_ns)
        for name, status in statuses.items()
    )


def _split_special_token_literals(backend: Tokenizer) -> None:
    """Make `backend` split text that spells a special token after its first character.

    `encode_special_tokens` only disables the added-token matcher. A Unigram vocabulary also has
    the special tokens as ordinary entries. The split follows normalization, which can create one.
    """
    if not isinstance(backend.model, models.Unigram):
        return
    patterns = [
        f"{re.escape(token.content[0])}(?={re.escape(token.content[1:])})"
        for token in backend.get_added_tokens_decoder().values()
        if token.special
    ]
    if patterns:
        split = pre_tokenizers.Split(Regex("|".join(patterns)), "merged_with_previous")
        steps = [split] if backend.pre_tokenizer is None else [backend.pre_tokenizer, split]
        backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
