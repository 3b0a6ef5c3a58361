"""Construction of annotations from phrases, and the invariants of a graph."""

from functools import cache

from rationale_plugins.graphs.graph import FRAGMENT, PREDICATE
from rationale_plugins.graphs.parse import Annotation
from rationale_plugins.graphs.spacy_models import DEFAULT_MODEL, Parser


@cache
def _get_parser():
    return Parser(DEFAULT_MODEL)


def parse_texts(*texts):
    return _get_parser()(texts)


def make_annotation(text, *frames, clusters=()):
    """Annotate `text`. A frame lists (role, phrase), predicate first. A phrase must be unique."""
    (parse,) = parse_texts(text)

    def find_span(phrase):
        assert text.count(phrase) == 1, phrase
        offset = text.index(phrase)
        return parse.starts.index(offset), parse.ends.index(offset + len(phrase)) + 1

    return Annotation(
        parse,
        [[(role, *find_span(phrase)) for role, phrase in frame] for frame in frames],
        [[find_span(mention) for mention in cluster] for cluster in clusters],
    )


def get_edges(graph, edge_type):
    texts = [node.text for node in graph.nodes]
    return {
        (texts[edge.first], texts[edge.second])
        for edge in graph.edges
        if edge.edge_type == edge_type
    }


def get_predicates(graph):
    return [node.text for node in graph.nodes if node.role == PREDICATE]


def assert_valid_graph(graph):
    spans = [node[:2] for node in graph.nodes]
    assert spans == sorted(set(spans))
    for node in graph.nodes:
        assert node.text == graph.text[node.start : node.end] == node.text.strip() != ""
        sentence_start, sentence_end = graph.sentences[node.sentence]
        assert sentence_start <= node.start < node.end <= sentence_end
        for entity in node.entities:
            assert entity.text == graph.text[entity.start : entity.end]
            assert entity.start < node.end and node.start < entity.end
    assert len({edge[:2] for edge in graph.edges}) == len(graph.edges)
    for first, second, edge_type in graph.edges:
        assert 0 <= first < second < len(graph.nodes)
        predicate_count = sum(graph.nodes[index].role == PREDICATE for index in (first, second))
        assert predicate_count == {"coreference": 0, "argument": 1, "nested": 2}[edge_type]
    endpoints = {index for edge in graph.edges for index in edge[:2]}
    assert all(
        index in endpoints or node.role == FRAGMENT for index, node in enumerate(graph.nodes)
    )
    assert graph.wh is None or graph.nodes[graph.wh].role != PREDICATE
