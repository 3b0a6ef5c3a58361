"""Screening features that need no encoder: a sentence's wordpiece overlap with the query."""

import numpy as np
from numpy.typing import NDArray

from rationale_plugins.selection.modules.candidates import Candidates

FEATURE_COUNT = 5


def compute_overlap_features(row: Candidates) -> NDArray[np.float32]:
    """Return the features of `row`, (inputs, FEATURE_COUNT), with zeros for the query alone.

    A wordpiece has more weight the fewer sentences contain it.
    """
    query_ids = np.unique(row.query)
    lengths = np.array([0, *map(len, row.sentences.values())])
    # Shape of each: (sentence wordpieces,). The empty slice allows for an empty document.
    sentence_ids = np.concatenate([query_ids[:0], *row.sentences.values()])
    input_indices = np.repeat(np.arange(len(lengths)), lengths)
    in_query = np.isin(sentence_ids, query_ids)
    # Shape: (inputs, query_ids)
    contains = np.zeros((len(lengths), len(query_ids)), bool)
    contains[input_indices[in_query], query_ids.searchsorted(sentence_ids[in_query])] = True
    # Shape of each: (query_ids,)
    frequencies = contains.sum(0)
    idf = np.log(len(lengths) / (frequencies + 0.5))
    # Shape: (inputs,)
    weighted_overlap = contains @ (1 / frequencies.clip(1))
    features = [
        contains.sum(1) / max(len(query_ids), 1),
        contains @ idf / max(idf.sum(), 1e-6),
        weighted_overlap,
        np.log1p(weighted_overlap),
        np.log1p(lengths),
    ]
    return np.stack(features, 1, dtype=np.float32)
