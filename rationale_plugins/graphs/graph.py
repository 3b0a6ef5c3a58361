"""The graph of a question or a passage. Spans are character offsets and are end-exclusive."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

PREDICATE = "V"
# The role of a whole sentence that has no predicate.
FRAGMENT = "FRAGMENT"
EdgeType = Literal["argument", "nested", "coreference"]


class Entity(NamedTuple):
    start: int
    end: int
    text: str
    label: str


class Node(NamedTuple):
    start: int
    end: int
    text: str
    # An index into `Graph.sentences`.
    sentence: int
    # "V" for a predicate. An argument of several predicates has its role in the first frame.
    role: str
    # The named entities that overlap the node.
    entities: tuple[Entity, ...]


class Edge(NamedTuple):
    """An undirected edge between two indices into `Graph.nodes`, with `first < second`."""

    first: int
    second: int
    edge_type: EdgeType


@dataclass(frozen=True)
class Graph:
    """The predicate-argument graph of `text`."""

    text: str
    sentences: tuple[tuple[int, int], ...]
    # Sorted by span. Nodes may overlap, but no two have the same span.
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    # The index of the wh-node. None for a passage, and for a question that has no wh-word or no
    # predicate.
    wh: int | None = None

    def distances(self) -> NDArray[np.float64]:
        """Return the shortest path lengths, (nodes, nodes); infinite between components."""
        # Shape: (edges, 2)
        endpoints = np.array([edge[:2] for edge in self.edges], np.int32).reshape(-1, 2)
        adjacency = csr_array((np.ones(len(endpoints)), tuple(endpoints.T)), (len(self.nodes),) * 2)
        return shortest_path(adjacency, "D", directed=False, unweighted=True)

    @cached_property
    def _distances(self) -> NDArray[np.float16]:
        """Cached, because every question and search on a passage reuses them."""
        return self.distances().astype(np.float16)

    def within(self, k: float) -> NDArray[np.bool_]:
        """Return the locality mask, (nodes, nodes): True if a path of at most `k` edges exists."""
        return np.isfinite(self._distances) & (self._distances <= k)

    def to_json(self) -> dict[str, Any]:
        """Return the graph in the output format of `allennlp annotate`."""
        return {
            "text": self.text,
            "sentences": [list(span) for span in self.sentences],
            "nodes": [
                node._asdict() | {"entities": [entity._asdict() for entity in node.entities]}
                for node in self.nodes
            ],
            "edges": [list(edge) for edge in self.edges],
            "wh": self.wh,
        }
