"""The context of a sentence, and the premise that is built from it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rationale_plugins.formats.documents import Document
from rationale_plugins.formats.premises import build_premise
from rationale_plugins.formats.structure import analyze_structure

CONTRACT = (
    "5. The Tenant must not:\n(a) keep animals;\n(b) give keys to:\n(i) guests; or\n"
    "(ii) cleaners;\n(c) smoke indoors.\n\n6. The Tenant may:\n(a) paint the walls."
)
NESTED_BULLETS = "* Banned\n  * Knives\n  * Fuel\n* Allowed\n  * Laptops"
TABLE = (
    "| Dish | Vegan | Spicy | Price |\n|:--|---|---|--:|\n"
    "| **Soup** | Yes | | $5. Or $4. |\n"
    "| Stew | No | \u2717 | |\n\n| City | Country |\n|---|---|\n| Oslo | Norway |"
)


def get_premise(document, *quotations, headings=False):
    """Return the premise for the sentences that contain `quotations`, with their context."""
    if not isinstance(document, Document):
        parse = Document.from_text if isinstance(document, str) else Document.from_sentences
        document = parse(document)
    structure = analyze_structure(document)
    indices = [
        next(index for index, text in enumerate(document.sentences) if quotation in text)
        for quotation in quotations
    ]
    return build_premise(structure, structure.add_context(indices, headings))


@pytest.mark.parametrize("as_sentences", [False, True])
@pytest.mark.parametrize(
    ("text", "quotation", "expected"),
    [
        (CONTRACT, "animals", "The Tenant must not keep animals."),
        (CONTRACT, "guests", "The Tenant must not give keys to guests."),
        (CONTRACT, "cleaners", "The Tenant must not give keys to cleaners."),
        (CONTRACT, "smoke", "The Tenant must not smoke indoors."),
        (CONTRACT, "paint", "The Tenant may paint the walls."),
        ("Do not:\n(g) run;\n(h) dive;\n(i) shout.", "shout", "Do not shout."),
        (NESTED_BULLETS, "Fuel", "Banned: Fuel."),
        (NESTED_BULLETS, "Laptops", "Allowed: Laptops."),
        ("- Banned:\n- Knives\n- Allowed:\n- Laptops", "Laptops", "Allowed: Laptops."),
        ("## Included\n- Meals\n## Excluded\n- Visas\n- Tips", "Tips", "Excluded: Tips."),
        ("These are banned.\n- knives\n- Fuel", "Fuel", "These are banned: Fuel."),
        ("**Not covered:**\nFloods\nTheft", "Theft", "Not covered: Theft."),
        ("We cover:\n1. fire\n2. theft\nRates vary.", "Rates", "Rates vary."),
        ("We agree as follows:\n1. Rent is due.\n2. Pets are fine.", "Pets", "Pets are fine."),
        (TABLE, "Soup", "Soup (Dish): vegan. Soup (Dish): Price is $5. Or $4."),
        (TABLE, "Stew", "Stew (Dish) has no vegan. Stew (Dish) has no spicy."),
        ("Feature | A | B\nAPI | No | 3", "API", "A has no API. B: API is 3."),
        (TABLE, "Oslo", "Oslo (City): Country is Norway."),
        ("Fees:\nPlan\tPrice\nsolo\t$5\nteam\t$9", "team", "Fees: team (Plan): Price is $9."),
    ],
)
def test_item_or_row_is_joined_to_its_context(text, quotation, expected, as_sentences):
    document = [line for line in text.splitlines() if line] if as_sentences else text
    assert get_premise(document, quotation) == expected


def test_list_does_not_inherit_the_introduction_of_an_earlier_list():
    text = "We exclude:\n- floods\n\nClaims take a week.\n\n- Call us"
    assert "exclude" not in get_premise(text, "Call")


def test_inline_items_of_a_sentence_list_are_joined_to_their_introduction():
    sentences = ["(a) Recipient shall not ", "(i) copy it, or ", "(ii) sell data. ", "(b) Pay us."]
    assert get_premise(sentences, "sell") == "Recipient shall not sell data."
    assert get_premise(sentences, "Pay") == "Pay us."


@pytest.mark.parametrize(
    ("text", "expected_context"),
    [
        ("Venus is hot. Mars is red. It has two moons.", [1]),
        ("Venus is hot. Mars is red. It is cold. In winter, it has frost.", [1]),
        ("Ruth is a poet. The reviews were mixed. Critics praised one book. She won.", [0]),
        ("Ada taught. She founded a library. She ran it for years.", [0, 1]),
        ("Beavers eat bark. The river is slow. They build dams.", [0, 1]),
        ("Tea is sold here. The Pro plan has support. The basic plan doesn't.", [1]),
        ("Sales rose. Can I return a gift? Within a week.", [1]),
        ("Sales rose. Costs fell. This surprised analysts.", [1]),
        ("Sales rose. It is likely that costs fell.", []),
        ("Sales rose. Ada said that she sold her shares.", []),
        ("Sales rose. IT costs fell.", []),
    ],
)
def test_last_sentence_requires_its_antecedent(text, expected_context):
    document = Document.from_text(text)
    last_index = len(document) - 1
    assert analyze_structure(document).add_context([last_index]) == (*expected_context, last_index)


def test_pronoun_directly_follows_its_antecedent():
    text = "Ruth is a poet. The editor is strict. She won a prize."
    expected = "Ruth is a poet. She won a prize. The editor is strict."
    assert get_premise(text, "editor", "prize") == expected


@pytest.mark.parametrize(
    ("text", "expected_ending"),
    [
        ("Venus is hot. Mars is red. In winter, it has frost.", "In winter, Mars has frost."),
        ("Otters swim. Beavers eat bark. They build dams.", "Beavers build dams."),
        ("Al bakes. Felix is a judge in Graz. His car is red.", "Felix's car is red."),
        ("The van is old. The red car is new. It is fast.", "The red car is fast."),
        ("The van is old. The new bus stands here. It is fast.", "The new bus is fast."),
        ("Elm is old. Oak Park was built by the Queen. It is big.", "Oak Park is big."),
        ("Sales rose. Jaws was directed by Spielberg. He is rich.", "He is rich."),
        ("Sales rose. Orbel bought Zeta. It is small.", "It is small."),
        ("Sales rose. Popular culture is new. It is loud.", "It is loud."),
        ("Sales rose. The shop has staff. They are kind.", "They are kind."),
        ("Mars is red. It has two moons.", "It has two moons."),
    ],
)
def test_unambiguous_pronoun_is_replaced_after_a_competing_subject(text, expected_ending):
    assert get_premise(text, *Document.from_text(text).sentences).endswith(f". {expected_ending}")


def test_heading_is_not_read_with_the_sentences_of_another_section():
    text = "# Inn\nRooms are small.\n# Lodge\nDogs are fine."
    expected = "For Inn: Rooms are small. For Lodge: Dogs are fine."
    assert get_premise(text, "Rooms", "Dogs", headings=True) == expected
    assert get_premise(text, "Inn", "Dogs") == "Dogs are fine."


def test_pronoun_without_its_antecedent_follows_no_sentence():
    structure = analyze_structure(Document.from_text("Venus is hot. Mars is red. It has moons."))
    assert build_premise(structure, [0, 2]) == "It has moons. Venus is hot."


def test_headings_and_first_mentions_are_optional_context():
    text = "# Inn\n## Pets\nNone.\n# Lodge\n## Rooms\nRooms are small.\n## Pets\nDogs are fine."
    assert get_premise(text, "Dogs") == "Dogs are fine."
    assert get_premise(text, "Dogs", headings=True) == "Lodge. Pets. Dogs are fine."
    text = "Jaws is a film. Sharks bite. The film sold well."
    assert get_premise(text, "sold", headings=True) == "Jaws is a film. The film sold well."


def test_context_does_not_cross_sources():
    passages = [("Mars", "It is red. Dust blows."), ("Venus", ""), (None, "It is hot.")]
    document = Document.from_passages((title, Document.from_text(text)) for title, text in passages)
    assert get_premise(document, "red") == "Mars. It is red."
    assert get_premise(document, "Dust", headings=True) == "Mars. Dust blows."
    assert get_premise(document, "hot", headings=True) == "It is hot."


def test_context_is_bounded_in_a_long_chain():
    structure = analyze_structure(Document.from_sentences(["and then"] * 3000))
    assert len(structure.add_context([2999], headings=True)) < 10
    assert build_premise(structure, range(3000)).count("then") == 3000


LINES = [*CONTRACT.splitlines(), *NESTED_BULLETS.splitlines(), *TABLE.splitlines()]
LINES += ["# Mars", "Ada left.", "It is red.", "She ran it.", "They do not.", "and so", "-", " "]


@given(st.lists(st.sampled_from(LINES), min_size=1, max_size=12), st.booleans(), st.data())
def test_excerpt_has_the_same_premise(lines, as_sentences, data):
    text = "\n".join([*lines, "End."])
    document = Document.from_sentences(lines) if as_sentences else Document.from_text(text)
    structure = analyze_structure(document)
    indices = sorted(data.draw(st.sets(st.integers(0, len(document) - 1))))
    excerpt = analyze_structure(document.extract_excerpt(indices))
    assert build_premise(excerpt, range(len(indices))) == build_premise(structure, indices)
    assert all(max(structure.add_context([index], True)) == index for index in indices)
