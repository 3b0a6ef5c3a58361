"""Rejection of missing-value markers and typos as classes."""

import pytest
from allennlp.data import Vocabulary

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.fields import normalize_label
from rationale_plugins.formats.labels import find_suspect_labels
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader

LABELS = ["SUPPORTS", "supports", "REFUTES", "REFUTES"]


@pytest.mark.parametrize("marker", ["N/A", "n.a.", "NA", "nan", "NULL", "#N/A", "#REF!", "<NA>"])
def test_missing_value_marker_is_suspect_at_any_frequency(marker):
    assert list(find_suspect_labels([*LABELS, *[marker] * 10])) == [marker]


@pytest.mark.parametrize("label", ["SUPORTS", "Supported", "REFUTSE", "refute", "None", "?", "-"])
def test_typo_or_ambiguous_marker_is_suspect_only_if_rare(label):
    assert list(find_suspect_labels([*LABELS, label])) == [label]
    assert list(find_suspect_labels([*LABELS * 10, label, label])) == [label]
    assert not find_suspect_labels([*LABELS, label, label])


@pytest.mark.parametrize(
    ("frequent", "rare"),
    [
        ("supported", "unsupported"),
        ("increase", "decrease"),
        ("positive", "negative"),
        ("LABEL_0", "LABEL_1"),
        ("4 stars", "1 star"),
        ("type a", "type b"),
        ("stage ii", "stage iii"),
        ("AA+", "AA-"),
        ("1", "-1"),
    ],
)
def test_rare_distinct_class_is_not_suspect(frequent, rare):
    assert not find_suspect_labels([frequent] * 50 + [rare])


def test_full_width_label_equals_its_ascii_form():
    assert normalize_label("ＹＥＳ") == normalize_label("yes")


@pytest.mark.parametrize(
    ("label", "cause"), [("N/A", "missing value"), ("SUPORTS", "misspelling of 'SUPPORTS'")]
)
def test_suspect_label_becomes_a_class_only_with_keep_labels(write_rows, label, cause):
    path = write_rows({"document": "It is.", "label": name} for name in [label, *LABELS])
    instances = list(SentenceCandidatesReader(None).read(path))
    with pytest.raises(InputError, match=f"line 1: the label '{label}' .*{cause}.*keep_labels"):
        Vocabulary.from_instances(instances)

    reader = SentenceCandidatesReader(None, keep_labels=[label])
    vocab = Vocabulary.from_instances(reader.read(path))
    assert set(vocab.get_token_to_index_vocabulary("labels")) == {label, "SUPPORTS", "REFUTES"}
    # Evaluation of a model that has the class does not require `keep_labels`.
    instances[0].index_fields(vocab)
    assert instances[0]["labels"].as_tensor({}) == vocab.get_token_index(label, "labels")
