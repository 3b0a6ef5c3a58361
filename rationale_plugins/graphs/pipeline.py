"""The `graphs` block of a config: parsing, cached annotation and graph construction."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from allennlp.common import FromParams

from rationale_plugins.common.errors import add_error_context, split_into_batches
from rationale_plugins.compat.gc_utils import pause_gc
from rationale_plugins.formats import data_directory
from rationale_plugins.formats.questions import Question, validate_text_length
from rationale_plugins.graphs import annotators
from rationale_plugins.graphs.building import build_graph
from rationale_plugins.graphs.cache import AnnotationCache
from rationale_plugins.graphs.graph import Graph
from rationale_plugins.graphs.parse import Annotation, Parse
from rationale_plugins.graphs.spacy_models import DEFAULT_MODEL, Parser

DEFAULT_CACHE = f"${data_directory.DATA_DIRECTORY_VARIABLE}/graph_cache.sqlite"
# The amount of distinct text in a batch, which bounds the work that a killed process loses.
BATCH_CHARACTERS = 100_000
MAX_BATCH_EXAMPLES = 4096
# The names of the annotators' layers, which are part of the cache keys.
_LAYER_NAMES = ("frames", "clusters", "entities")


class QuestionGraphs(NamedTuple):
    """An example with the graphs of its question and its passage."""

    example: Question
    question: Graph
    context: Graph

    @property
    def location(self) -> str:
        return self.example.location

    @property
    def can_be_aligned(self) -> bool:
        return self.question.wh is not None and bool(self.context.nodes)


class GraphPipeline(FromParams):
    """Builds graphs from text. Each layer is cached separately, under its annotator's identity.

    `frames`, `coreference` and `entities` default to the annotators that need only spaCy.
    `spacy_model` is the package or directory that tokenizes and parses for all of them. `cache` is
    the path of the SQLite file; None disables caching.
    """

    def __init__(
        self,
        frames: annotators.FrameAnnotator | None = None,
        coreference: annotators.CoreferenceAnnotator | None = None,
        entities: annotators.EntityAnnotator | None = None,
        spacy_model: str = DEFAULT_MODEL,
        cache: str | None = DEFAULT_CACHE,
    ) -> None:
        self._parser = Parser(spacy_model)
        self._annotators = (
            frames or annotators.DependencyFrames(),
            coreference or annotators.RuleCoreference(),
            entities or annotators.SpacyEntities(),
        )
        self.cache_path = cache and data_directory.expand_path(cache)
        self._cache = AnnotationCache(self.cache_path) if self.cache_path else None

    def save_bundle(self, serialization_dir: str) -> None:
        """Copy the annotators' model files into the run at `serialization_dir`."""
        for annotator in self._annotators:
            annotator.save_bundle(serialization_dir)

    def graph(self, text: str, is_question: bool = False) -> Graph:
        """Return the graph of `text`. With `is_question`, also find its wh-node."""
        return build_graph(self.annotate_texts([text])[text], is_question)

    def iter_question_graphs(self, examples: Iterable[Question]) -> Iterator[QuestionGraphs]:
        """Yield the graphs of `examples` in order. Equal passages in a batch share one graph."""
        for batch in _iter_batches(examples):
            annotations = self.annotate_texts(text for example in batch for text in example.texts)
            yield from _build_batch(batch, annotations)

    def annotate_texts(self, texts: Iterable[str]) -> dict[str, Annotation]:
        """Return the annotation of each distinct text in `texts`."""
        # Sorted, so that each of spaCy's batches has texts of similar length.
        texts = sorted(map(validate_text_length, dict.fromkeys(texts)), key=len)
        columns = self._get_layer(0, self._compute_columns, {text: text for text in texts})
        parses = {text: Parse(text, *columns[text]) for text in texts}
        layers = [self._get_layer(i, step, parses) for i, step in enumerate(self._annotators, 1)]
        return {key: Annotation(parses[key], *(layer[key] for layer in layers)) for key in texts}

    def _compute_columns(self, texts: list[str]) -> list[list[Any]]:
        return [parse.get_columns() for parse in self._parser(texts)]

    def _get_layer(self, index: int, compute: Callable, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return layer `index` (0 is the parse) by text. `compute` gets the uncached `inputs`."""
        with pause_gc():
            values = self._cache.get(self._identities[index], inputs) if self._cache else {}
        if missing := [text for text in inputs if text not in values]:
            computed = dict(zip(missing, compute([inputs[text] for text in missing]), strict=True))
            values |= computed
            if self._cache:
                self._cache.put(self._identities[index], computed)
            if self._cache and index == 0:
                # If another process stored a parse first, all later layers must use that one.
                values |= self._cache.get(self._identities[index], missing)
        return values

    @cached_property
    def _identities(self) -> list[str]:
        """Each layer's cache key. Spans index the parser's words, so all keys include its key."""
        parser_identity = f"parse 2 {self._parser.identity()}"
        return [parser_identity] + [
            f"{parser_identity} {layer_name} {type(annotator).__name__} {annotator.identity()}"
            for layer_name, annotator in zip(_LAYER_NAMES, self._annotators, strict=True)
        ]


# Graphs are many small objects without cycles. Garbage collection took half of a cached read.
@pause_gc()
def _build_batch(batch: list[Question], annotations: dict[str, Annotation]) -> list[QuestionGraphs]:
    context_graphs: dict[str, Graph] = {}
    graphs = []
    for example in batch:
        with add_error_context(example.location):
            if example.context not in context_graphs:
                context_graphs[example.context] = build_graph(annotations[example.context])
            question_graph = build_graph(annotations[example.question], is_question=True)
        graphs.append(QuestionGraphs(example, question_graph, context_graphs[example.context]))
    return graphs


def _iter_batches(examples: Iterable[Question]) -> Iterator[list[Question]]:
    batch_texts: set[str] = set()
    character_count = 0

    def should_flush(batch: list[Question], example: Question) -> bool:
        nonlocal character_count
        # A batch at the character limit still accepts further questions on its passages.
        is_at_limit = character_count >= BATCH_CHARACTERS and example.context not in batch_texts
        if is_full := is_at_limit or len(batch) >= MAX_BATCH_EXAMPLES:
            batch_texts.clear()
            character_count = 0
        character_count += sum(len(text) for text in example.texts if text not in batch_texts)
        batch_texts.update(example.texts)
        return is_full

    return split_into_batches(examples, should_flush)
