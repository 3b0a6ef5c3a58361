"""Tokenization, dependency parsing and named entity recognition with spaCy."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import spacy
from spacy.tokens import Doc
from thinc.api import Model, NumpyOps
from threadpoolctl import ThreadpoolController

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.sentences import split_blocks
from rationale_plugins.graphs.identity import compute_cached_digest, list_files
from rationale_plugins.graphs.parse import LabelledSpan, Parse

DEFAULT_MODEL = "en_core_web_sm"
BATCH_SIZE = 64
_get_threadpool_controller = cache(ThreadpoolController)


class _SpacyModel:
    """A lazily loaded spaCy model. `name` is an installed package or a directory."""

    def __init__(self, name: str) -> None:
        self._name = name

    def identity(self) -> str:
        """Return the digest of the model's files."""
        return compute_cached_digest(list_files(self._find_directory()))

    def _find_directory(self) -> Path:
        if spacy.util.is_package(self._name):
            return spacy.util.get_package_path(self._name)
        if Path(self._name, "config.cfg").is_file():
            return Path(self._name)
        raise InputError(
            f"{self._name!r} is neither an installed spaCy model nor a model directory; "
            f"`python -m rationale_plugins install` installs {DEFAULT_MODEL}"
        )

    def _load_pipeline(self, required: str, excluded: tuple[str, ...]) -> Any:
        return _load_shared_pipeline(self._name, self.identity(), required, excluded)


@lru_cache(maxsize=4)
def _load_shared_pipeline(name: str, digest: str, required: str, excluded: tuple[str, ...]) -> Any:
    """Load the model `name` once for all of its users. `digest` is only a cache key."""
    pipeline = spacy.load(name, exclude=[*excluded, "lemmatizer", "senter"])
    if required not in pipeline.pipe_names:
        raise InputError(f"the spaCy model {name!r} has no {required!r} component")
    # numpy's matrix multiplication is faster than thinc's bundled BLIS.
    ops = NumpyOps(use_blis=False)
    for model in (getattr(component, "model", None) for _, component in pipeline.pipeline):
        for layer in model.walk() if isinstance(model, Model) else ():
            layer.ops = ops if type(layer.ops) is NumpyOps else layer.ops
    return pipeline


class Parser(_SpacyModel):
    """Tokenizes, tags and parses texts."""

    @cached_property
    def _pipeline(self) -> Any:
        return self._load_pipeline("parser", excluded=("ner",))

    def __call__(self, texts: Sequence[str]) -> list[Parse]:
        """Return the parse of each of `texts`."""
        offsets = [
            [(token.idx, token.idx + len(token)) for token in doc if not token.is_space]
            for doc in map(self._pipeline.make_doc, texts)
        ]
        docs = _run_pipeline(self._pipeline, map(self._prepare_doc, texts, offsets, strict=True))
        return [
            Parse(
                text,
                [start for start, _ in word_offsets],
                [end for _, end in word_offsets],
                [token.pos_ for token in doc],
                [token.tag_ for token in doc],
                [token.dep_ for token in doc],
                [token.head.i for token in doc],
                [token.i for token in doc if token.is_sent_start],
            )
            for text, word_offsets, doc in zip(texts, offsets, docs, strict=True)
        ]

    def _prepare_doc(self, text: str, offsets: list[tuple[int, int]]) -> Doc:
        """Return a `Doc` in which each line break, except a soft wrap, starts a sentence."""
        doc = _build_doc(self._pipeline, text, offsets)
        for block_start, _ in split_blocks(text):
            if 0 < (index := bisect_left(offsets, (block_start,))) < len(doc):
                doc[index].is_sent_start = True
        return doc


class EntityTagger(_SpacyModel):
    """Recognizes named entities, using the words and sentences of an existing parse."""

    @cached_property
    def _pipeline(self) -> Any:
        pipeline = self._load_pipeline("ner", excluded=("tagger", "parser", "attribute_ruler"))
        if "tok2vec" in pipeline.pipe_names and not pipeline.get_pipe("tok2vec").listeners:
            pipeline.remove_pipe("tok2vec")
        return pipeline

    def __call__(self, parses: Sequence[Parse]) -> list[list[LabelledSpan]]:
        """Return the entities of each of `parses`."""
        docs = _run_pipeline(self._pipeline, map(self._prepare_doc, parses))
        return [[(span.label_, span.start, span.end) for span in doc.ents] for doc in docs]

    def _prepare_doc(self, parse: Parse) -> Doc:
        doc = _build_doc(self._pipeline, parse.text, zip(parse.starts, parse.ends, strict=True))
        for index in parse.sentence_starts:
            doc[index].is_sent_start = True
        return doc


def _run_pipeline(pipeline: Any, docs: Iterable[Doc]) -> list[Doc]:
    # More BLAS threads would oversubscribe the CPU when several processes annotate.
    with _get_threadpool_controller().limit(limits=1, user_api="blas"):
        return list(pipeline.pipe(docs, batch_size=BATCH_SIZE))


def _build_doc(pipeline: Any, text: str, offsets: Iterable[tuple[int, int]]) -> Doc:
    """Return a `Doc` with whitespace collapsed, since whitespace tokens degrade the models."""
    tokens = [(text[start:end], text[end : end + 1].isspace()) for start, end in offsets]
    return Doc(pipeline.vocab, [word for word, _ in tokens], [space for _, space in tokens])
