"""Screening: early exit for low-scoring sentences."""

import random

import numpy as np
import pytest
from models import make_example
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.selection import read_examples
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader
from rationale_plugins.selection.modules.shared_wordpieces import compute_overlap_features

CLAIMS = list(read_examples(str(FIXTURES / "claims/train.jsonl")))
SENTENCES = sorted({text for claim in CLAIMS for text in claim.document.sentences})


def make_rows(count, seed):
    generator = random.Random(seed)
    return [
        {"query": claim.query, "document": generator.sample(SENTENCES, 8), "label": claim.label}
        for claim in generator.choices(CLAIMS, k=count)
    ]


def count_dropped(results):
    return sum(result.row["sentence_logits"].count(None) for result in results)


@pytest.mark.parametrize(
    ("config", "layers"),
    [("fever_single_s", 2), ("fever_single_s", [0, 1, 2]), ("fever_two_s", [2, 1])],
)
def test_screening_preserves_most_rationales_and_their_logits(
    train, archive, write_rows, tmp_path, config, layers
):
    settings = {
        "settings.encoder": str(archive),
        "settings.validation": write_rows(make_rows(200, 0)),
    }
    path = train(
        config, tmp_path / "run", settings__epochs=0, model__screen_layers=layers, **settings
    )
    test_rows = make_rows(100, 1)
    model = rp.load(path, overrides={"model.screen_recall": 0.9})
    screened = list(model.stream(test_rows))
    unscreened = list(rp.load(path, overrides={"model.screen_recall": 1}).stream(test_rows))
    pairs = zip(screened, unscreened, strict=True)
    matches = [pair for pair in pairs if pair[0].rationale == pair[1].rationale]
    assert len(matches) >= 80
    for actual, expected in matches:
        assert actual.row["logits"] == pytest.approx(expected.row["logits"], abs=1e-4)
    assert count_dropped(screened) > 100
    assert count_dropped(unscreened) == 0
    disabled = rp.load(path, overrides={"model.screen_layers": None}).stream(test_rows)
    assert [result.row for result in disabled] == [result.row for result in unscreened]
    with pytest.raises(InputError, match="no screen for screen_layers"):
        rp.load(path, overrides={"model.screen_layers": 1})
    for result in screened[:20]:
        repeated = model(result.row["query"], [sentence.text for sentence in result.rationale])
        assert repeated.row["logits"] == pytest.approx(result.row["logits"], abs=1e-4)


def test_overlap_features_weight_rare_wordpieces_higher(bert):
    def compute_features(query, sentences):
        row = SentenceCandidatesReader(bert).build_candidates(make_example(query, sentences))
        return compute_overlap_features(row)

    features = compute_features("a b", ["a x a", "b x y", " ", "b z", "x y z"])
    query_alone, rare, common, _, disjoint = features
    assert not query_alone.any() and not disjoint[:4].any()
    assert rare[0] == common[0] == 0.5 and (rare[1:4] > common[1:4]).all()
    assert np.isfinite(compute_features("\x00", ["a", "b"])).all()
    assert np.isfinite(compute_features("a", [" "])).all()


@pytest.mark.parametrize(
    ("layers", "message"), [(1, "at least 100 examples"), ([1, 3], "from 0 to 2")]
)
def test_invalid_screen_is_rejected(train, tmp_path, layers, message):
    with pytest.raises(SystemExit, match=message):
        train("fever_single_s", tmp_path / "run", model__screen_layers=layers)
