"""Splitting a compound claim into self-contained parts."""

import pytest

from rationale_plugins.verification.claim_parts import split_claim


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (
            "The X200 has a two-year warranty and comes with a free case.",
            {
                "The X200 has a two-year warranty": "The X200 has a two-year warranty.",
                "comes with a free case": "The X200 comes with a free case.",
            },
        ),
        (
            "Mira wrote and directed the film.",
            {"Mira wrote": "Mira wrote the film.", "directed the film": "Mira directed the film."},
        ),
        (
            "The kit contains a tent, a stove and a compass.",
            {
                "The kit contains a tent": "The kit contains a tent.",
                "a stove": "The kit contains a stove.",
                "a compass": "The kit contains a compass.",
            },
        ),
        (
            "The jacket is warm, light and machine washable.",
            {
                "The jacket is warm": "The jacket is warm.",
                "light": "The jacket is light.",
                "machine washable": "The jacket is machine washable.",
            },
        ),
        (
            "Ilse Brandt, a Danish chemist, discovered the alloy.",
            {
                "a Danish chemist": "Ilse Brandt was a Danish chemist.",
                "discovered the alloy": "Ilse Brandt discovered the alloy.",
            },
        ),
        (
            "The bridge, which opened in 1964, carries four lanes.",
            {
                "which opened in 1964": "The bridge opened in 1964.",
                "carries four lanes": "The bridge carries four lanes.",
            },
        ),
        (
            "The hotel opened in May, and it has a pool.",
            {
                "The hotel opened in May": "The hotel opened in May.",
                "it has a pool": "The hotel has a pool.",
            },
        ),
    ],
)
def test_parts_are_self_contained_and_have_their_own_spans(claim, expected):
    assert {claim[part.start : part.end]: part.text for part in split_claim(claim)} == expected


@pytest.mark.parametrize(
    "claim",
    [
        "The tower was built in 1902.",
        "The kit contains a tent or a stove.",
        "The kit does not contain a tent and a stove.",
        "Nobody wrote and directed the film.",
        "The road runs between the lake and the forest.",
        "The bridge that opened in 1964 carries four lanes.",
        "Thanks and goodbye",
        "",
    ],
)
def test_claim_that_does_not_entail_its_conjuncts_is_one_part(claim):
    assert split_claim(claim) == ((claim, 0, len(claim)),)
