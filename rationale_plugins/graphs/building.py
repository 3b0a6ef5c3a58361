"""Graph construction from frames and coreference clusters (section 2 of the paper)."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby

from rationale_plugins.common.errors import InputError
from rationale_plugins.graphs.graph import FRAGMENT, PREDICATE, Edge, EdgeType, Entity, Graph, Node
from rationale_plugins.graphs.parse import Annotation, Cluster, Frame, Parse, WordSpan
from rationale_plugins.graphs.pruning import prune_frames
from rationale_plugins.graphs.wh import find_wh_phrase, find_wh_word

# A coreference cluster's edge count is quadratic in its size.
MAX_EDGES = 500_000
_CONTENT_POS = {"NOUN", "PROPN", "NUM", "ADJ"}
_FUNCTION_POS = {"PUNCT", "CCONJ", "SCONJ", "ADP", "PART", "AUX", "PRON", "DET", "ADV"}


def build_graph(annotation: Annotation, is_question: bool = False) -> Graph:
    """Return the graph of `annotation`. With `is_question`, it has a wh-node and no fragments."""
    parse = annotation.parse
    wh_index = find_wh_word(parse) if is_question else None
    builder = _GraphBuilder(parse)
    builder.add_frames(prune_frames(annotation.frames, parse, wh_index))
    wh_span = None if wh_index is None else builder.add_wh_node(wh_index)
    if not is_question:
        builder.add_fragments()
    builder.add_coreference(annotation.clusters)

    node_indices = {span: index for index, span in enumerate(sorted(builder.roles))}
    word_entities = _map_words_to_entities(annotation)
    nodes = []
    for start, end in node_indices:
        sentence_index = bisect_right(parse.sentence_starts, start) - 1
        entities = tuple(filter(None, dict.fromkeys(word_entities[start:end])))
        role = builder.roles[start, end]
        nodes.append(Node(*_locate_span(parse, start, end), sentence_index, role, entities))
    edges = sorted(
        Edge(node_indices[first], node_indices[second], edge_type)
        for (first, second), edge_type in builder.edges.items()
    )
    sentences = tuple(parse.get_character_span(*sentence) for sentence in parse.sentences)
    wh_node = None if wh_span is None else node_indices[wh_span]
    return Graph(parse.text, sentences, tuple(nodes), tuple(edges), wh_node)


class _GraphBuilder:
    """A mutable graph whose nodes, the keys of `roles`, are word spans."""

    def __init__(self, parse: Parse) -> None:
        self.parse = parse
        self.roles: dict[WordSpan, str] = {}
        self.edges: dict[tuple[WordSpan, WordSpan], EdgeType] = {}

    def add_frames(self, frames: Sequence[Frame]) -> None:
        """Add predicates and arguments. An argument that contains a predicate becomes an edge."""
        predicates = [(start, end) for (_, start, end), *_ in frames]
        self.roles = dict.fromkeys(predicates, PREDICATE)
        sorted_predicates = sorted(self.roles)
        # The arguments that contain predicates, as (governing predicate, role, span, predicates).
        clauses: list[tuple[WordSpan, str, WordSpan, set[WordSpan]]] = []
        descendants: dict[WordSpan, set[WordSpan]] = defaultdict(set)
        for predicate, (_, *arguments) in zip(predicates, frames, strict=True):
            for role, start, end in arguments:
                if nested := _find_spans_starting_in(sorted_predicates, start, end):
                    clauses.append((predicate, role, (start, end), set(nested)))
                    descendants[predicate].update(nested)
                else:
                    self._add_argument(predicate, role, (start, end))
        covered_words = {index for span in self.roles for index in range(*span)}
        # Shortest first, so that uncovered words attach to the innermost predicate.
        clauses.sort(key=lambda clause: _get_length(clause[2]))
        for predicate, role, span, contained in clauses:
            outermost = contained.difference(*(descendants[child] for child in contained))
            for child in outermost or contained:
                self._add_edge(predicate, child, "nested")
            for remainder in list(self._iter_uncovered_spans(span, covered_words)):
                self._add_argument(predicate, role, remainder)
                covered_words.update(range(*remainder))

    def add_wh_node(self, wh_index: int) -> WordSpan | None:
        """Return the shortest argument that contains `wh_index`, or add one to the nearest verb."""
        # An argument that continues past an auxiliary, as "what year did Ada", is a parse error.
        candidates = [
            (start, end)
            for start, end in self._get_arguments()
            if start <= wh_index < end and "AUX" not in self.parse.pos[wh_index:end]
        ]
        if candidates:
            return min(candidates, key=_get_length)
        predicates = {span[0]: span for span, role in self.roles.items() if role == PREDICATE}
        if not predicates or wh_index in predicates:
            return None
        nearest_verb = min(predicates, key=lambda index: abs(index - wh_index))
        ancestors = self.parse.iter_ancestors(wh_index)
        verb = next((index for index in ancestors if index in predicates), nearest_verb)
        start, end = find_wh_phrase(self.parse, wh_index)
        end = min([end, *(node_start for node_start, _ in self.roles if node_start > start)])
        self._add_argument(predicates[verb], "WH", (start, end))
        return start, end

    def add_fragments(self) -> None:
        """Add a node for each sentence without a predicate, since it may contain the answer.

        A passage without any predicate stays empty, and the QA model answers for it.
        """
        spans = sorted(self.roles)
        for sentence in self.parse.sentences if spans else ():
            if not _find_spans_starting_in(spans, *sentence):
                self.roles |= dict.fromkeys(self._iter_uncovered_spans(sentence, set()), FRAGMENT)

    def add_coreference(self, clusters: Sequence[Cluster]) -> None:
        """Connect the arguments whose head words are those of mentions in the same cluster."""
        if not clusters:
            return
        arguments_by_head = defaultdict(list)
        for span in self._get_arguments():
            arguments_by_head[self.parse.find_head(*span)].append(span)
        for cluster in clusters:
            heads = (self.parse.find_head(*mention) for mention in cluster)
            arguments = {span for head in heads for span in arguments_by_head[head]}
            if len(self.edges) + math.comb(len(arguments), 2) > MAX_EDGES:
                raise InputError(
                    f"the text's graph has more than {MAX_EDGES:,} edges; split the text"
                )
            for first, second in combinations(arguments, 2):
                self._add_edge(first, second, "coreference")

    def _get_arguments(self) -> list[WordSpan]:
        return [span for span, role in self.roles.items() if role != PREDICATE]

    def _add_argument(self, predicate: WordSpan, role: str, span: WordSpan) -> None:
        self.roles.setdefault(span, role)
        self._add_edge(predicate, span, "argument")

    def _add_edge(self, first: WordSpan, second: WordSpan, edge_type: EdgeType) -> None:
        if first != second:
            self.edges.setdefault((min(first, second), max(first, second)), edge_type)

    def _iter_uncovered_spans(self, span: WordSpan, covered_words: set[int]) -> Iterator[WordSpan]:
        """Yield the trimmed sub-spans that have a content word and no word in `covered_words`."""
        pos = self.parse.pos
        for is_covered, group in groupby(range(*span), covered_words.__contains__):
            indices = list(group)
            if not is_covered and any(pos[index] in _CONTENT_POS for index in indices):
                start = next(index for index in indices if pos[index] not in ("PUNCT", "CCONJ"))
                last = next(index for index in reversed(indices) if pos[index] not in _FUNCTION_POS)
                yield start, last + 1


def _get_length(span: WordSpan) -> int:
    return span[1] - span[0]


def _find_spans_starting_in(sorted_spans: list[WordSpan], start: int, end: int) -> list[WordSpan]:
    return sorted_spans[bisect_left(sorted_spans, (start,)) : bisect_left(sorted_spans, (end,))]


def _locate_span(parse: Parse, start: int, end: int) -> tuple[int, int, str]:
    """Return the character offsets and the text of the words from `start` to `end`."""
    start_offset, end_offset = parse.get_character_span(start, end)
    return start_offset, end_offset, parse.text[start_offset:end_offset]


def _map_words_to_entities(annotation: Annotation) -> list[Entity | None]:
    entities: list[Entity | None] = [None] * len(annotation.parse)
    for label, start, end in annotation.entities:
        entity = Entity(*_locate_span(annotation.parse, start, end), label)
        entities[start:end] = [entity] * (end - start)
    return entities
