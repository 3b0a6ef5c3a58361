"""The three NLI relations, and their correspondence to checkpoint classes and to labels."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.selection.modules.relatedness import NEUTRAL_LABELS

RELATIONS = ("entailment", "contradiction", "neutral")
ENTAILMENT, CONTRADICTION, NEUTRAL = range(len(RELATIONS))
DEFAULT_LABELS = dict(zip(RELATIONS, ("SUPPORTS", "REFUTES", "NOT ENOUGH INFO"), strict=True))

_CLASS_ALIASES = {"not_entailment": "neutral", "non_entailment": "neutral"}
# The common labels of each relation, in the form that `normalize_label` returns.
_LABEL_ALIASES = (
    {"supports", "support", "supported", "entailment", "entails", "entailed", "true", "yes"},
    {"refutes", "refute", "refuted", "false", "no"}
    | {"contradiction", "contradict", "contradicts", "contradicted"},
    NEUTRAL_LABELS,
)


def find_class_indices(classes: Sequence[str] | None, config: Any) -> list[int] | None:
    """Return the logit index of each of `RELATIONS`, which is -1 if the checkpoint lacks it.

    `classes` replaces the names in `config.id2label`. Return None if they are not NLI relations.
    """
    names = (name.lower().replace(" ", "_") for name in classes or get_class_names(config))
    relations = [_CLASS_ALIASES.get(name, name) for name in names]
    is_one_to_one = len(set(relations)) == len(relations) == config.num_labels > 1
    if not (is_one_to_one and RELATIONS[ENTAILMENT] in relations and {*relations} <= {*RELATIONS}):
        return None
    return [relations.index(name) if name in relations else -1 for name in RELATIONS]


def get_class_names(config: Any) -> list[str]:
    """Return the class names in a checkpoint's `config`, in logit order."""
    return [config.id2label[index] for index in range(config.num_labels)]


def resolve_labels(labels: Mapping[str, str], data_labels: Collection[str]) -> list[str]:
    """Return the label of each of `RELATIONS`, spelled as in `data_labels` where it is there.

    `labels` overrides entries of `DEFAULT_LABELS`.
    """
    labels = {**DEFAULT_LABELS, **labels}
    if len(labels) > len(RELATIONS):
        raise InputError(f"the keys of `labels` must be among {RELATIONS}; got {list(labels)}")
    spellings = {normalize_label(label): label for label in data_labels}
    if unmapped_keys := spellings.keys() - map(normalize_label, labels.values()):
        raise InputError(
            f"`labels` must map a relation to the label {spellings[min(unmapped_keys)]!r}; "
            f"got {labels}"
        )
    return [spellings.setdefault(normalize_label(labels[name]), labels[name]) for name in RELATIONS]


def find_relation(label: str) -> str | None:
    """Return the member of `RELATIONS` that `label` commonly denotes, or None."""
    matches = (normalize_label(label) in aliases for aliases in _LABEL_ALIASES)
    return next(compress(RELATIONS, matches), None)


def infer_labels(data_labels: Collection[str]) -> dict[str, str] | None:
    """Return the member of `data_labels` for each relation, or None if they are not relations.

    If there are two labels, contradiction and neutral share the negative one.
    """
    matches = [
        [label for label in data_labels if find_relation(label) == name] for name in RELATIONS
    ]
    if sum(map(bool, matches)) != len(data_labels):
        return None
    entailment, contradiction, neutral = matches
    if not (entailment and (contradiction or neutral)):
        # Too few labels to train on. The missing ones have their default names.
        return {name: match[0] for name, match in zip(RELATIONS, matches, strict=True) if match}
    labels = entailment + (contradiction or neutral) + (neutral or contradiction)
    return dict(zip(RELATIONS, labels, strict=True))
