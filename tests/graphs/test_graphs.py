"""Graph construction, BIO decoding and windowing."""

import json
import math
from itertools import pairwise, product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from allennlp.data import Vocabulary
from allennlp.nn.util import viterbi_decode
from allennlp_models.structured_prediction import SrlBert
from conftest import REAL_DATA
from graph_helpers import (
    assert_valid_graph,
    get_edges,
    get_predicates,
    make_annotation,
    parse_texts,
)
from hypothesis import given
from hypothesis import strategies as st

from rationale_plugins.graphs.building import build_graph
from rationale_plugins.graphs.parse import VERB_POS, Annotation
from rationale_plugins.graphs.pipeline import GraphPipeline
from rationale_plugins.graphs.tags import (
    convert_prediction_to_frames,
    convert_tags_to_frame,
    decode_bio,
)
from rationale_plugins.graphs.windows import merge_clusters, split_windows

# The example of the paper's Figure 2, shortened.
PASSAGE = (
    "Super Bowl 50 was an American football game to determine the champion of the league. "
    "The game was played on February 7, 2016."
)
QUESTION = "What day was Super Bowl 50 played on?"


@pytest.fixture(scope="module")
def pipeline():
    return GraphPipeline(cache=None)


def build_figure_2_graph():
    (parse,) = parse_texts(PASSAGE)
    frames = [
        [("V", 3, 4), ("ARG1", 0, 3), ("ARG2", 4, 15)],
        [("V", 9, 10), ("ARG0", 4, 8), ("ARG1", 10, 15)],
        [("V", 18, 19)],
        [("V", 19, 20), ("ARG1", 16, 18), ("ARGM-TMP", 20, 25)],
    ]
    return build_graph(Annotation(parse, frames, [[(0, 3), (16, 18)]]))


@pytest.mark.parametrize("source", ["srl", "dependencies"])
def test_graph_matches_figure_2(pipeline, source):
    graph = build_figure_2_graph() if source == "srl" else pipeline.graph(PASSAGE)
    assert_valid_graph(graph)
    assert get_predicates(graph) == ["was", "determine", "played"]
    assert get_edges(graph, "nested") == {("was", "determine")}
    assert get_edges(graph, "coreference") == {("Super Bowl 50", "The game")}
    assert get_edges(graph, "argument") >= {
        ("Super Bowl 50", "was"),
        ("determine", "the champion of the league"),
        ("The game", "played"),
        ("played", "on February 7, 2016"),
    }
    texts = [node.text for node in graph.nodes]
    assert "an American football game" in texts
    assert [text for text in texts if "determine" in text] == ["determine"]
    # Figure 4: the nodes within two edges of "played".
    neighbors = np.array(texts)[graph.within(2)[texts.index("played")]]
    assert set(neighbors) == {"played", "The game", "on February 7, 2016", "Super Bowl 50"}


def test_node_has_sentence_role_and_entities(pipeline):
    node = pipeline.graph(PASSAGE).nodes[-1]
    assert (node.sentence, node.role) == (1, "ARGM")
    assert [entity[2:] for entity in node.entities] == [("February 7, 2016", "DATE")]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (QUESTION, "What day"),
        ("When did Ada die?", "When"),
        ("When she left Paris, where did she go?", "where"),
        ("Who met the man who built it?", "Who"),
        ("He joined a firm which made what?", "what"),
        ("In what year did the war end?", "In what year"),
        ("Doctor Who first aired in which country?", "in which country"),
        ("how many moons does mars have", "how many moons"),
        ("Name a river that floods.", None),
        ("Capital of Peru?", None),
        ("Which one?", None),
        ("", None),
    ],
)
def test_wh_node_selection(pipeline, question, expected):
    graph = pipeline.graph(question, is_question=True)
    assert_valid_graph(graph)
    assert (None if graph.wh is None else graph.nodes[graph.wh].text) == expected
    assert pipeline.graph(question).wh is None


def test_unlabelled_wh_word_gets_a_node_and_auxiliary_is_removed():
    frames = [("V", "did"), ("ARG0", "Ada")], [("V", "die"), ("ARG1", "Ada")]
    graph = build_graph(make_annotation("Which year did Ada die?", *frames), is_question=True)
    assert get_edges(graph, "argument") == {("Which year", "die"), ("Ada", "die")}
    assert graph.wh == 0


@pytest.mark.parametrize(
    ("question", "verbs"),
    [
        ("When did Ada die?", ["die"]),
        ("What year was the earliest Chopin recording created?", ["created"]),
        ("What material were the connector springs made of?", ["made"]),
        ("Who was the man who built it?", ["was", "built"]),
    ],
)
def test_inverted_auxiliary_is_not_a_predicate(pipeline, question, verbs):
    graph = pipeline.graph(question, is_question=True)
    assert get_predicates(graph) == verbs
    assert not {"of", "who"} & {node.text for node in graph.nodes}


def test_attributive_participle_does_not_split_its_argument():
    frames = [("V", "aging"), ("ARG1", "king")], [("V", "died"), ("ARG1", "The aging king")]
    graph = build_graph(make_annotation("The aging king died.", *frames))
    assert [node.text for node in graph.nodes] == ["The aging king", "died"]


def test_coordination_does_not_corefer_with_its_first_conjunct(pipeline):
    graph = pipeline.graph("Marie Curie arrived. Marie Curie and Pierre Curie worked. They won.")
    assert get_edges(graph, "coreference") == {("Marie Curie and Pierre Curie", "They")}


def test_nested_edge_connects_only_the_outermost_predicate():
    annotation = make_annotation(
        "Bo said that Ada hoped to leave.",
        [("V", "said"), ("ARG0", "Bo"), ("ARG1", "that Ada hoped to leave")],
        [("V", "hoped"), ("ARG0", "Ada"), ("ARG1", "to leave")],
        [("V", "leave"), ("ARG0", "Ada")],
    )
    graph = build_graph(annotation)
    assert get_edges(graph, "nested") == {("said", "hoped"), ("hoped", "leave")}
    assert [node.text for node in graph.nodes] == ["Bo", "said", "Ada", "hoped", "leave"]


def test_uncovered_words_of_a_removed_argument_become_a_node():
    annotation = make_annotation(
        "Bo met the mayor of the town that flooded.",
        [("V", "met"), ("ARG0", "Bo"), ("ARG1", "the mayor of the town that flooded")],
        [("V", "flooded"), ("ARG1", "the town"), ("R-ARG1", "that")],
    )
    expected = {("Bo", "met"), ("met", "the mayor"), ("the town", "flooded")}
    assert get_edges(build_graph(annotation), "argument") == expected


def test_mention_matches_argument_by_head_word():
    annotation = make_annotation(
        "Ada Byron spoke. Bo wrote to her. Cy read the notes of that woman.",
        [("V", "spoke"), ("ARG0", "Ada Byron")],
        [("V", "wrote"), ("ARG2", "to her")],
        [("V", "read"), ("ARG1", "the notes of that woman")],
        clusters=[["Ada Byron", "her", "that woman"]],
    )
    assert get_edges(build_graph(annotation), "coreference") == {("Ada Byron", "to her")}


def test_rule_coreference_links_pronouns_and_distinguishes_numbered_names(pipeline):
    text = "Marie Curie met the judges. She thanked them. Apollo 11 landed. Apollo 13 failed."
    expected = {("Marie Curie", "She"), ("the judges", "them")}
    assert get_edges(pipeline.graph(text), "coreference") == expected


@pytest.mark.parametrize(
    ("tags", "verb", "frame"),
    [
        ("O I-ARGM-TMP I-ARGM-TMP B-V", 3, [("V", 3, 4), ("ARGM-TMP", 1, 3)]),
        ("O O O", 1, [("V", 1, 2)]),
        ("B-A B-A B-V I-V B-A", 2, [("V", 2, 4), ("A", 0, 1), ("A", 1, 2), ("A", 4, 5)]),
        ("B-A I-A I-A B-V", 1, [("V", 1, 2), ("A", 0, 1), ("A", 2, 3)]),
        ("B-A I-B B-V", 2, [("V", 2, 3), ("A", 0, 1), ("B", 1, 2)]),
    ],
)
def test_malformed_tags_give_a_frame(tags, verb, frame):
    assert convert_tags_to_frame(tags.split(), verb) == frame


@given(st.data())
def test_any_tags_and_clusters_give_a_valid_graph(data):
    (parse,) = parse_texts("Who said that Ada, who left, wrote the notes?")
    roles = ["V", "ARG0", "ARG1", "R-ARG0", "ARGM-MOD"]
    tags = st.sampled_from(["O", *(f"{prefix}-{role}" for prefix in "BI" for role in roles)])
    tag_sequences = st.lists(tags, min_size=len(parse), max_size=len(parse))
    verbs = [index for index, pos in enumerate(parse.pos) if pos in VERB_POS]
    frames = [convert_tags_to_frame(data.draw(tag_sequences), verb) for verb in verbs]
    mentions = st.lists(st.integers(0, len(parse)), min_size=2, max_size=2, unique=True).map(sorted)
    clusters = data.draw(st.lists(st.lists(mentions, max_size=4), max_size=3))
    graph = build_graph(Annotation(parse, frames, clusters), data.draw(st.booleans()))
    assert_valid_graph(graph)
    # The Floyd-Warshall algorithm.
    expected = np.where(np.eye(len(graph.nodes)), 0, math.inf)
    for first, second, _ in graph.edges:
        expected[first, second] = expected[second, first] = 1
    for via in range(len(graph.nodes)):
        expected = np.minimum(expected, expected[:, via, None] + expected[via])
    assert np.array_equal(graph.distances(), expected)
    assert np.array_equal(graph.within(math.inf), np.isfinite(expected))


TOKENS = ["Ada", "who", "What", " ", "  ", "\n", "is", "wrote", "it", ".", ",", "(", "\u200b", "😀"]


@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=4), max_size=25), st.booleans())
def test_any_text_gives_a_valid_graph(pipeline, tokens, is_question):
    graph = pipeline.graph(" ".join(tokens), is_question)
    assert_valid_graph(graph)
    assert graph.distances().shape == (len(graph.nodes),) * 2


def build_prediction_graph(output):
    (parse,) = parse_texts(" ".join(output["words"]))
    assert parse.words == output["words"]
    is_question = output["words"][-1] == "?"
    return build_graph(Annotation(parse, convert_prediction_to_frames(output)), is_question)


def test_graph_from_upstream_predictor_output():
    frames = [
        ("had", "O O B-V O O O"),
        ("had", "B-ARG1 O O B-ARG0 B-V O"),
    ]
    words = ["What", "then", "had", "Ada", "had", "?"]
    verbs = [{"verb": verb, "tags": tags.split()} for verb, tags in frames]
    graph = build_prediction_graph({"words": words, "verbs": verbs})
    assert [node[:3] for node in graph.nodes] == [(0, 4, "What"), (14, 17, "Ada"), (18, 21, "had")]


@pytest.mark.skipif(REAL_DATA is None, reason="RATIONALE_DATA is not set")
def test_graphs_from_saved_output_of_the_published_model():
    path = REAL_DATA / "reference/srl_predictor_output.jsonl"
    if not path.exists():
        pytest.skip(f"there is no {path}")
    for line in path.read_text().splitlines():
        graph = build_prediction_graph(json.loads(line))
        assert_valid_graph(graph)
        assert (graph.wh is not None) == graph.text.startswith("Wh")
        assert not {"Did", "did", "does", "could"} & set(get_predicates(graph))


@given(st.integers(0, 10**6), st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_bio_decoding_equals_enumeration(seed, lengths):
    labels = ["I-A", "O", "B-A", "I-B", "B-B", "I-C"]
    scores = np.random.default_rng(seed).random((len(lengths), max(lengths), len(labels)))

    def is_valid(path):
        pairs = pairwise(["O", *(labels[label] for label in path)])
        return all(after[0] != "I" or before[2:] == after[2:] for before, after in pairs)

    decoded = decode_bio(scores, lengths, labels)
    for row, length, actual in zip(scores, lengths, decoded, strict=True):
        paths = filter(is_valid, product(range(len(labels)), repeat=length))
        assert tuple(actual[:length]) == max(paths, key=lambda path: row[range(length), path].sum())


@pytest.mark.parametrize("role_count", [2, 9, 50])
def test_bio_decoding_breaks_ties_as_upstream_does(role_count):
    rng = np.random.default_rng(role_count)
    labels = list(
        rng.permutation(
            ["O", *(f"{prefix}-{role}" for prefix in "BI" for role in range(role_count))]
        )
    )
    model = SimpleNamespace(vocab=Vocabulary(tokens_to_add={"labels": labels}))
    transitions = SrlBert.get_viterbi_pairwise_potentials(model)
    start_transitions = SrlBert.get_start_transitions(model)
    scores = rng.random((40, 9, len(labels)), np.float32) / 30
    lengths = rng.integers(1, 10, 40)
    decoded = decode_bio(scores, lengths, labels)
    for row, length, actual in zip(scores, lengths, decoded, strict=True):
        expected, _ = viterbi_decode(
            torch.tensor(row[:length]), transitions, allowed_start_transitions=start_transitions
        )
        assert actual[:length].tolist() == expected


@given(st.lists(st.integers(1, 30), max_size=12), st.integers(1, 20), st.integers(0, 10))
def test_windows_cover_every_word_within_size_and_overlap(lengths, size, overlap):
    sentences = list(pairwise(np.cumsum([0, *lengths]).tolist()))
    windows = [
        [index for span in spans for index in range(*span)]
        for spans in split_windows(sentences, size, overlap)
    ]
    assert set().union(*windows) == set(range(sum(lengths)))
    for window in windows:
        assert window == list(range(window[0], window[-1] + 1)) and len(window) <= size
    assert all(0 <= left[-1] + 1 - right[0] <= overlap for left, right in pairwise(windows))


def test_clusters_that_share_a_mention_are_merged():
    a, b, c, d, e, f = ((i, i + 1) for i in range(6))
    assert merge_clusters([[a, b], [c, d], [e, f], [b, d]]) == [[a, b, c, d], [e, f]]
