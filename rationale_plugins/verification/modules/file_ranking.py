"""Reranks the files that a search of a directory returned, and keeps those that fit a claim best.

Sentences of unrelated files can together cover a claim that none of the files supports.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.structure import Structure
from rationale_plugins.selection.modules.relatedness import get_terms
from rationale_plugins.verification.modules.retrieval import Shortlist

# The ranker logit that covering all of a claim's terms is worth: anywhere in a file, and in
# addition in its path or title. The latter tells similar files apart, such as two leases.
_TEXT_WEIGHT = 10.0
_TITLE_WEIGHT = 25.0
# A file whose score is further than this below the best file's is dropped.
_MAX_SCORE_GAP = 1.0


def keep_best_files(
    document: Document, shortlist: Shortlist, ranker_scores: Sequence[float]
) -> tuple[Shortlist, Sequence[float]]:
    """Return `shortlist` and its `ranker_scores`, reduced to the best files of `document`.

    A file's score is that of its best sentence, plus its coverage of the claim. The arguments are
    returned unchanged unless `document` was retrieved from a directory.
    """
    if (structure := document.structure) is None or not shortlist.indices:
        return shortlist, ranker_scores
    names = [getattr(document.get_source(index), "name", "") for index in range(len(document))]
    titles = {
        index for index in structure.section_headings if structure.sentences[index].startswith("# ")
    }
    coverage_scores = _score_coverage(structure, names, titles, shortlist)
    file_scores: dict[str, float] = defaultdict(lambda: -math.inf)
    for position, index in enumerate(shortlist.indices):
        score = coverage_scores[names[index]] + (ranker_scores[position] if ranker_scores else 0)
        file_scores[names[index]] = max(score, file_scores[names[index]])
    min_score = max(file_scores.values()) - _MAX_SCORE_GAP
    positions = [
        position
        for position, index in enumerate(shortlist.indices)
        if file_scores[names[index]] >= min_score
    ]
    # A title is read with the sentences below it.
    positions = [item for item in positions if shortlist.indices[item] not in titles] or positions
    reduced_shortlist = shortlist._replace(
        indices=[shortlist.indices[position] for position in positions],
        terms=[shortlist.terms[position] for position in positions],
    )
    return reduced_shortlist, ranker_scores and [ranker_scores[position] for position in positions]


def _score_coverage(
    structure: Structure, names: list[str], titles: set[int], shortlist: Shortlist
) -> dict[str, float]:
    """Return each file's weighted coverage of the claim. `names` has each sentence's file."""
    title_terms = {
        name: set(get_terms(name.rpartition(".")[0].replace("_", " "))) for name in names
    }
    text_terms = {name: set(terms) for name, terms in title_terms.items()}
    for index, name in enumerate(names):
        terms = get_terms(structure.sentences[index])
        text_terms[name] |= terms
        if index in titles:
            title_terms[name] |= terms
    claim_terms = frozenset(shortlist.term_weights)
    return {
        name: _TEXT_WEIGHT * shortlist.compute_coverage(claim_terms & text_terms[name])
        + _TITLE_WEIGHT * shortlist.compute_coverage(claim_terms & title_terms[name])
        for name in text_terms
    }
