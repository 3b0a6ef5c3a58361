"""Detection of labels that are data-entry errors rather than classes."""

import re
from collections import Counter
from collections.abc import Iterable

from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.formats.spelling import find_intended_name

# Missing values as pandas, R and databases write them, and spreadsheet errors such as #REF!.
_MISSING_VALUE = re.compile(r"#?n[/.]?a|nan|null|<na>|\\n|#[a-z/0]+[!?]")
# These are also common class names, so they are suspect only when they are rare.
_AMBIGUOUS_MISSING_VALUE = re.compile(r"none|tbd|[-?.\u2013\u2014]+")
_RARE_LABEL_RATIO = 10


def is_missing_value(text: str) -> bool:
    """Return whether `text` is a marker such as "N/A" or "nan"."""
    return _MISSING_VALUE.fullmatch(normalize_label(text)) is not None


def find_suspect_labels(labels: Iterable[str]) -> dict[str, str]:
    """Return a description of each distinct label that is a missing value or a probable typo.

    `labels` has one item per example. A typo is spelled almost like a more frequent label, and
    occurs once or at most a tenth as often.
    """
    label_counts = Counter(labels)
    key_counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for label, count in label_counts.items():
        key_counts[normalize_label(label)] += count
        spellings.setdefault(normalize_label(label), label)

    descriptions = {}
    for label in label_counts:
        key = normalize_label(label)
        count = key_counts[key]
        min_count = 2 if count == 1 else count * _RARE_LABEL_RATIO
        frequent_keys = [other for other in key_counts if key_counts[other] >= min_count]
        is_rare_marker = frequent_keys and _AMBIGUOUS_MISSING_VALUE.fullmatch(key)
        if is_rare_marker or is_missing_value(label):
            descriptions[label] = f"the label {label!r} denotes a missing value"
        elif intended := find_intended_name(key, frequent_keys):
            descriptions[label] = (
                f"the label {label!r} (count {count:,}) is probably a misspelling of "
                f"{spellings[intended]!r} (count {key_counts[intended]:,})"
            )
    return descriptions
