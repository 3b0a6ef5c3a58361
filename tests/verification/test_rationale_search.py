"""Retrieval and the rationale search, with scripted classifications."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.structure import Structure
from rationale_plugins.verification.modules.retrieval import (
    SHORTLIST_SIZE,
    build_shortlist,
    select_sentences,
)
from rationale_plugins.verification.modules.search import (
    Classification,
    RationaleSearch,
    merge_sets,
)

ENTAILS, CONTRADICTS, NEUTRAL = [0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.05, 0.05, 0.9]


def run_search(get_probabilities, retrieved, lacks_subject=(), **dependencies):
    """Search among the `retrieved` indices. `get_probabilities` classifies a set of indices."""
    structure = Structure([""] * 8, **dependencies)
    passages = {index: structure.add_context([index], headings=True) for index in retrieved}
    premise, salient_passages = merge_sets(passages.values()), [*passages.values()][:2]
    search = RationaleSearch(structure, [premise], passages, salient_passages, pair_count=2)
    for requests in search.generate_requests():
        for sentences in requests:
            assert sentences not in search.classifications
            assert structure.add_context(sentences) == sentences
            probabilities = np.array(get_probabilities(set(sentences)))
            search.classifications[sentences] = Classification(
                np.log(probabilities), probabilities, sentences not in lacks_subject
            )
    return search


@given(st.permutations(range(8)), st.sets(st.integers(0, 7), min_size=1))
def test_search_finds_exactly_the_required_sentences(retrieved, required):
    search = run_search(lambda indices: ENTAILS if required <= indices else NEUTRAL, retrieved)
    assert search.rationale == tuple(sorted(required))
    assert np.exp(search.label_log_probs) == pytest.approx(ENTAILS)


def test_search_stops_at_the_first_sufficient_passage():
    search = run_search(lambda indices: ENTAILS if 7 in indices else [0.88, 0.07, 0.05], [3, 1, 7])
    assert search.rationale == (3,)
    assert list(search.classifications) == [(1, 3, 7), (3,), (1,)]


def test_required_context_is_kept_and_an_unnecessary_heading_is_removed():
    search = run_search(
        lambda indices: CONTRADICTS if 3 in indices else NEUTRAL,
        [3, 5],
        introductions={3: 1},
        headings={3: (0,)},
    )
    assert search.rationale == (1, 3)


def test_joint_verdict_overrides_a_similar_supporting_sentence():
    search = run_search(lambda indices: [0.3, 0.5, 0.2] if 1 in indices else ENTAILS, [0, 1])
    assert (search.rationale, search.label_log_probs.argmax()) == ((1,), 1)


@pytest.mark.parametrize("verdict", [ENTAILS, CONTRADICTS])
def test_later_passages_are_not_read_after_a_clear_verdict(verdict):
    search = run_search(lambda indices: verdict if {0, 1} <= indices else NEUTRAL, range(8))
    assert search.rationale == (0, 1)
    assert set().union(*search.classifications) == {0, 1, 2}


def test_unrelated_passages_do_not_cancel_an_entailment():
    search = run_search(lambda indices: ENTAILS if indices == {2} else NEUTRAL, [2, 4, 1, 5])
    assert (search.rationale, search.label_log_probs.argmax()) == ((2,), 0)


def test_introduction_alone_is_no_rationale():
    search = run_search(lambda indices: CONTRADICTS, [3], introductions={3: 1})
    assert search.rationale == (1, 3)


def test_marginal_subset_does_not_replace_a_confident_rationale():
    search = run_search(lambda indices: ENTAILS if len(indices) > 1 else [0.5, 0.1, 0.4], [0, 1])
    assert search.rationale == (0, 1)


def test_refutation_keeps_the_sentence_that_names_the_subject():
    search = run_search(lambda indices: CONTRADICTS, [0, 1], lacks_subject=[(0,)])
    assert search.rationale == (1,)


def test_conflict_shows_both_passages_without_confidence():
    search = run_search(lambda indices: CONTRADICTS if indices == {4} else ENTAILS, [2, 4, 6])
    assert search.rationale == (2, 4)
    assert np.exp(search.label_log_probs) == pytest.approx([0.56, 0.39, 0.05])


def test_refutation_of_another_subject_is_no_conflict():
    search = run_search(
        lambda indices: CONTRADICTS if indices == {4} else ENTAILS, [2, 4], lacks_subject=[(4,)]
    )
    assert search.rationale == (2,)


def test_neutral_verdict_shows_the_best_neutral_passage():
    search = run_search(lambda indices: [0.4, 0.1, 0.5] if indices == {4} else NEUTRAL, [2, 4, 1])
    assert search.rationale == (2,)


def retrieve_indices(claim, sentences, max_count):
    shortlist = build_shortlist(claim, Document.from_sentences(sentences))
    return [item.sentence_index for item in select_sentences(shortlist, [], max_count)]


def test_retrieval_prefers_uncovered_terms_to_repetitions():
    sentences = ["The museum opened in Oslo."] * 3 + ["Admission is free.", "Rain fell."]
    assert retrieve_indices("The museum opened in Oslo and is free.", sentences, 2) == [0, 3]


def test_retrieval_skips_sentences_without_words():
    assert retrieve_indices("Mars is red.", ["---", "", "Snow fell."], 5) == [2]


def test_shortlist_has_a_bounded_size_and_keeps_a_late_match():
    sentences = [f"Parcel {number} arrived." for number in range(500)]
    shortlist = build_shortlist("Parcel 499 was late.", Document.from_sentences(sentences))
    assert (len(shortlist.indices), shortlist.indices[0]) == (SHORTLIST_SIZE, 499)
