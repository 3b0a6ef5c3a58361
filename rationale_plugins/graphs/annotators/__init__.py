"""The annotator base classes, and the default annotators, which need only spaCy."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from allennlp.common import Registrable
from overrides import overrides

from rationale_plugins.graphs import dependency_frames, rule_coreference
from rationale_plugins.graphs.identity import compute_digest
from rationale_plugins.graphs.parse import Parse
from rationale_plugins.graphs.spacy_models import DEFAULT_MODEL, EntityTagger


class Annotator(Registrable):
    """Adds one annotation layer to parsed texts. A subclass should load its models lazily."""

    def identity(self) -> str:
        """Return the cache key, which must change whenever the output could change."""
        raise NotImplementedError

    def save_bundle(self, serialization_dir: str) -> None:
        """Copy the files that an archive needs on another machine into `serialization_dir`."""

    def __call__(self, parses: Sequence[Parse]) -> Sequence[Sequence[Any]]:
        """Return a list of this layer's items for each of `parses`."""
        raise NotImplementedError


class FrameAnnotator(Annotator):
    """Returns each text's `Frame`s."""

    default_implementation = "dependencies"


class CoreferenceAnnotator(Annotator):
    """Returns each text's `Cluster`s."""

    default_implementation = "rules"


class EntityAnnotator(Annotator):
    """Returns each text's entities, as `LabelledSpan`s that do not overlap."""

    default_implementation = "spacy"


@FrameAnnotator.register("dependencies")
class DependencyFrames(FrameAnnotator):
    """Derives frames from the dependency parse."""

    @overrides
    def identity(self) -> str:
        return _compute_source_digest(dependency_frames)

    @overrides
    def __call__(self, parses: Sequence[Parse]) -> Sequence[Sequence[Any]]:
        return [dependency_frames.extract_frames(parse) for parse in parses]


@CoreferenceAnnotator.register("rules")
class RuleCoreference(CoreferenceAnnotator):
    """Resolves repeated names, repeated nouns and pronouns by rules."""

    @overrides
    def identity(self) -> str:
        return _compute_source_digest(rule_coreference)

    @overrides
    def __call__(self, parses: Sequence[Parse]) -> Sequence[Sequence[Any]]:
        return [rule_coreference.find_clusters(parse) for parse in parses]


@EntityAnnotator.register("spacy")
class SpacyEntities(EntityAnnotator):
    """Recognizes entities with `model`, an installed spaCy package or a model directory."""

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self._tagger = EntityTagger(model)

    @overrides
    def identity(self) -> str:
        return self._tagger.identity()

    @overrides
    def __call__(self, parses: Sequence[Parse]) -> Sequence[Sequence[Any]]:
        return self._tagger(parses)


def _compute_source_digest(rules: Any) -> str:
    """Hash the source of `rules` and `Parse`. Rerunning rules on cached parses is cheap."""
    return compute_digest(Path(inspect.getfile(code)) for code in (rules, Parse))
