"""Splitting a generated response into claims, and locating their unsupported words."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rationale_plugins.verification.response_claims import extract_claims
from rationale_plugins.verification.unsupported_spans import find_unmatched_span, project_span


def extract_statements(response, question=""):
    return [claim.statement for claim in extract_claims(response, question)]


@pytest.mark.parametrize(
    "response",
    [
        "",
        "Sure, here is what I found.",
        "Hello! Great question. I'd be happy to help with that.",
        "I hope this helps. Let me know if you need more. Would you like a summary?",
        "The passages do not say how heavy it is.",
        "Unfortunately, the provided context doesn't contain any information about refunds.",
        "There is no mention of a warranty in the documents.",
        "I'm sorry, but I couldn't find the opening hours.",
        "The price is not mentioned. It isn't stated whether it floats.",
        "Hi Sam,\r\n\r\nThanks for asking.\r\n\r\nBest regards,\r\nSupport",
        "Unable to answer based on the given passages.",
        "## Summary\n```python\nprint('The sea is red.')\n```",
        "Sources:\n[1] The pump manual\n[2] https://example.org/pumps",
    ],
)
def test_text_that_asserts_nothing_has_no_claim(response):
    assert extract_claims(response) == []


@pytest.mark.parametrize(
    "response",
    [
        "The plan does not include support.",
        "Thanks to its filter, the pump runs quietly.",
        "The contract does not mention a deposit.",
        "Patients who are unable to swallow can use the syrup.",
        "The score lies in [0, 1].",
        "No refund is given after 30 days.",
        "It is important to rest after surgery.",
    ],
)
def test_assertion_that_resembles_a_remark_is_a_claim(response):
    assert extract_statements(f"The clinic opened in May. {response}")[1:] == [response]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("According to passage 2, the **pump** is red.", ["The pump is red."]),
        ("The pump is red, as stated in the provided context.", ["The pump is red."]),
        ("The pump is red, but the passages do not say why.", ["The pump is red."]),
        ("The passages do not give a price, but the pump is red.", ["The pump is red."]),
        ("See [the manual](https://example.org/a.b) first.", ["See the manual first."]),
        (
            "The pump has:\n- a filter\n- two valves",
            ["The pump has: a filter.", "The pump has: two valves."],
        ),
        (
            "Guests must not:\n1. Bring their pets to the pool.",
            ["Guests must not bring their pets to the pool."],
        ),
        ("**Weight**\nThe pump weighs 42 kg.", ["The pump weighs 42 kg."]),
        ("| Model | Weight |\n|---|---|\n| P4 | 42 kg |", ["P4 (Model): Weight is 42 kg."]),
        (
            "The pump costs $300 and has these parts:\n- A filter removes sand.",
            ["The pump costs $300 and has these parts:", "A filter removes sand."],
        ),
    ],
)
def test_markup_and_attributions_are_removed(response, expected):
    assert extract_statements(response) == expected


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("The pump is red. It weighs 42 kg.", "The pump weighs 42 kg."),
        ("The pump is red. Its valve is blue.", "The pump's valve is blue."),
        ("Customers get a refund. It takes effect today.", "The refund takes effect today."),
        ("The valves are new. They open slowly.", "The valves open slowly."),
        ("The price is $9. That is a discount.", "The price is a discount."),
        ("Heat the pan. This melts the butter.", "Heat the pan, which melts the butter."),
        ("Ada Lovelace lived in London. She wrote notes.", "Ada Lovelace wrote notes."),
    ],
)
def test_pronoun_is_replaced_by_its_antecedent(response, expected):
    assert extract_statements(response)[-1] == expected


@pytest.mark.parametrize(
    ("question", "response", "expected"),
    [
        ("Is the pump waterproof?", "Yes.", ["The pump is waterproof."]),
        ("Is the pump waterproof?", "That's correct.", ["The pump is waterproof."]),
        ("Can I bring a dog?", "No, you can't.", ["You can not bring a dog."]),
        ("Is the pump red?", "Yes, the pump is red.", ["The pump is red."]),
        (
            "Is the plan free?",
            "No, support is extra.",
            ["The plan is not free.", "Support is extra."],
        ),
        ("When was the mill built?", "In 1921", ["The mill was built in 1921."]),
        ("When was the mill built?", "1921", ["The mill was built in 1921."]),
        ("Who built the mill?", "The army.", ["The army built the mill."]),
        ("How many valves does the pump have?", "4", ["The pump does have 4 valves."]),
        ("What does the X200 support?", "- Bluetooth", ["The X200 does support Bluetooth."]),
        ("capital of Peru", "Lima", ["capital of Peru: Lima."]),
    ],
)
def test_short_answer_is_read_with_the_question(question, response, expected):
    assert extract_statements(response, question) == expected


def test_citation_belongs_to_its_own_sentence():
    response = (
        "The pump is red [1][3]. The valve is new. [2] The lid is flat (Passages 1 and 2).\n"
        "[4] The seal is soft [a.md]. Call `run(x[1])` first [b.md]."
    )
    claims = extract_claims(response, sources=["a.md"])
    expected = [["1", "3"], ["2"], ["1", "2"], ["4", "a.md"], []]
    assert [claim.citations for claim in claims] == expected
    assert claims[0].statement == "The pump is red."


PIECES = ["Yes", "No, ", "It is red", "the pump", ". ", "?", ":", "\n", "\n- ", "[1]", "```", "**"]
PIECES += ["| a | b |", "# ", "Who is", "林", " ", "Sure, ", "1. ", "That"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=9).map("".join)


@settings(max_examples=150)
@given(TEXTS, st.sampled_from(["", "Is", "Who?", "What is", "Is it red?", "?"]))
def test_claims_are_ordered_disjoint_and_not_blank(response, question):
    offset = 0
    for claim in extract_claims(response, question):
        assert offset <= claim.start < claim.end <= len(response)
        assert claim.statement.strip()
        offset = claim.end


@pytest.mark.parametrize(
    ("statement", "evidence", "expected"),
    [
        ("The trip takes 15 minutes.", "The trip takes 35 minutes.", "15 minutes"),
        ("The army built the mill.", "Monks built the mill.", "The army"),
        ("The mill is open.", "The mill is not open.", "The mill is open."),
    ],
)
def test_unmatched_span_is_the_argument_that_differs(statement, evidence, expected):
    assert statement[slice(*find_unmatched_span(statement, evidence))] == expected


def test_span_is_projected_through_markup_and_a_resolved_pronoun():
    statement, text = "The pump costs $40 a day.", "Also, it costs **$40** a day [1]."
    assert text[slice(*project_span((15, 24), statement, text))] == "$40** a day"
    assert text[slice(*project_span((4, 8), statement, "Yes."))] == text[:3]
