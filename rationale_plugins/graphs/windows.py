"""Splitting of long texts into windows, and merging of coreference clusters across windows."""

from collections.abc import Iterable

from scipy.cluster.hierarchy import DisjointSet

from rationale_plugins.graphs.parse import Cluster, WordSpan


def split_windows(sentences: list[WordSpan], size: int, overlap: int = 0) -> list[list[WordSpan]]:
    """Group consecutive `sentences` into windows of at most `size` words.

    A longer sentence is split. Each window repeats the last sentences of the previous window, up
    to `overlap` words.
    """
    windows: list[list[WordSpan]] = []
    for sentence_start, sentence_end in sentences:
        for start in range(sentence_start, sentence_end, size):
            end = min(start + size, sentence_end)
            if not windows or end - windows[-1][0][0] > size:
                min_start = max(start - overlap, end - size)
                previous_window = windows[-1] if windows else []
                windows.append([span for span in previous_window if span[0] >= min_start])
            windows[-1].append((start, end))
    return windows


def merge_clusters(clusters: Iterable[Cluster]) -> list[list[WordSpan]]:
    """Merge the `clusters` that share a mention, and sort the result."""
    mentions = DisjointSet()
    for cluster in clusters:
        for mention in cluster:
            mentions.add(mention)
            mentions.merge(cluster[0], mention)
    return sorted(sorted(subset) for subset in mentions.subsets())
