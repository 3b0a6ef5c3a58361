"""Agreement features between a claim and its evidence."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rationale_plugins.verification.agreement import compute_agreement_features


@pytest.mark.parametrize(
    ("claimed", "stated", "expected"),
    [
        ("8 \u00b0C", "-8 \u00b0C", 1),
        ("18 degrees", "minus 18 degrees", 1),
        ("$4.2 billion", "$4.2 million", 1),
        ("5 g", "5 mg", 1),
        ("12 miles", "12 kilometres", 1),
        ("3 March", "March 13", 1),
        ("more than 500 seats", "at most 320 seats", 1),
        ("more than 500 seats", "600 seats", 0),
        ("$4.2 billion", "$4,230 million", 0),
        ("$4m", "4 million dollars", 0),
        ("about 5,000 seats", "4,980 seats", 0),
        ("two years", "24 months", 0),
        ("twenty-one days", "3 weeks", 0),
        ("20 kg", "10-20 kg", 0),
        ("5 kg", "7 metres", 0),
    ],
)
def test_number_mismatch(claimed, stated, expected):
    features = compute_agreement_features(f"The total is {claimed}.", f"The total is {stated}.")
    assert features.number_mismatch == expected


@pytest.mark.parametrize(
    ("claim", "evidence", "expected"),
    [
        ("Every box weighs between 10 and 20 kg.", "The boxes weigh 12 kg and 17.5 kg.", 1),
        ("Every box weighs between 10 and 20 kg.", "The boxes weigh 12 kg and 37.5 kg.", -1),
        ("A box weighs between 10 and 20 kg.", "The boxes weigh 12 kg and 37.5 kg.", 0),
        ("The box weighs more than 5 kg.", "The box weighs 3 kg.", -1),
        ("The box does not weigh more than 5 kg.", "The box weighs 3 kg.", 0),
        ("The red box is heavier than the tin.", "The red box is 800 g. The tin is 3 kg.", -1),
        ("The red box is lighter than the tin.", "The red box is 800 g and the tin is 3 kg.", 1),
        ("Mara is older than Piet.", "Mara was born in 1970. Piet was born in 1980.", 1),
        ("Mara is older than Piet.", "Mara has $70. Piet has $80.", 0),
    ],
)
def test_comparison(claim, evidence, expected):
    assert compute_agreement_features(claim, evidence).comparison == expected


@pytest.mark.parametrize(
    ("claim", "evidence", "expected"),
    [
        ("The tenant sued the landlord.", "The landlord sued the tenant.", 1),
        ("The tenant sued the landlord.", "The tenant was sued by the landlord.", 1),
        ("The tenant was sued by the landlord.", "The tenant sued the landlord.", 1),
        ("The tenant sued the landlord.", "The landlord was sued by the tenant.", 0),
        ("The cat chased the dog.", "The dog chased the cat. The cat chased the dog.", 0),
        ("Oslin married Petra.", "Petra married Oslin.", 0),
    ],
)
def test_swapped_roles(claim, evidence, expected):
    assert compute_agreement_features(claim, evidence).swapped_roles == expected


@pytest.mark.parametrize(
    ("claim", "evidence", "expected"),
    [
        ("The dog is brown.", "The cat is brown.", 1),
        ("The basic plan has support.", "The premium plan has support.", 0.5),
        ("The dog is brown.", "Dogs are white.", 0),
        ("Ruth Amari won.", "Amari lost.", 0),
    ],
)
def test_subject_missing(claim, evidence, expected):
    assert compute_agreement_features(claim, evidence).subject_missing == expected


def test_missing_fractions():
    features = compute_agreement_features("Anna visited Paris in 1990.", "Anna visited Rome.")
    assert (features.missing_names, features.missing_numbers) == (0.5, 1)


WORDS = ["between", "and", "10", "-", "$", "kg", "than", "is", "older", "Ada", ",", ".", "\u0663"]


@settings(deadline=None, max_examples=30)
@given(st.lists(st.sampled_from(WORDS)).map(" ".join))
def test_text_agrees_with_itself(text):
    features = compute_agreement_features(text, text)
    assert (features.missing_names, features.subject_missing) == (0, 0)
