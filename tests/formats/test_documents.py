"""Sentence segmentation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rationale_plugins.formats.documents import Document

UNICODE_SPACES = "\u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def test_running_text_is_split_into_sentences():
    sentences = ["Dr. Ada paid $3.50 on Jan. 5 😀.", "She left the U.S.", "Was it late?", "Yes!"]
    assert Document.from_text("  " + " ".join(sentences) + "\r\n").sentences == sentences


@given(
    st.lists(
        st.sampled_from(
            [
                *UNICODE_SPACES,
                *"aB1.?!\"'()。😀é-\n\r\t\u200b\x85\u2028<>",
                " ",
                ". ",
                "Dr. ",
                "\n\n",
            ]
        )
    )
)
def test_splitting_loses_no_text(fragments):
    text = "".join(fragments)
    assert "".join("".join(Document.from_text(text).sentences).split()) == "".join(text.split())


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid $3.50 on Jan. 5, e.g. for tea.", " ", "He left the U.S. in 1990."],
        [
            "To do:",
            "\n",
            "1. Open the box.",
            "\r\n  ",
            "2. Plug it in.",
            " ",
            "Wait.",
            "\n",
            "- rest",
        ],
        ["It was slow :( and dull.", " ", "It dragged.", " ", "The end was great :) though."],
        ['My TV is 55" wide.', " ", "It broke.", " ", 'The 65" one is fine.'],
        ["Those aged <18 were excluded.", " ", "It worked in >90% of cases."],
        ["We found p < 0.05.", " ", "The dose (5 mg) was safe."],
        ["Suppose x<y holds.", " ", "Then y>x holds."],
        ["Write to <ada@example.org>.", " ", 'See <a href="a.B">this</a>.'],
        ["The '90s were good.", " ", "The boys' toys broke."],
        ['"It was slow.', " ", 'It dragged."'],
        ["Great phone", "\n", "Bad battery", "\n\n", "it was cheap.", " ", "it broke."],
        [
            "This line was wrapped in the\nmiddle.",
            " ",
            "So was this much longer one, which goes on until it reaches\nNew York.",
        ],
    ],
)
def test_boundaries_in_informal_text(sentences):
    """`sentences` alternates between a sentence and the whitespace after it."""
    assert Document.from_text("".join(sentences)).sentences == sentences[::2]


@pytest.mark.parametrize("space", UNICODE_SPACES, ids=ascii)
def test_unicode_space_splits_like_an_ascii_space(space):
    text = "It is rich in vitamin C . It helps. Dr. Lee agrees."
    document = Document.from_text(text.replace(" ", space))
    assert document.spans == Document.from_text(text).spans
    assert document.sentences[-1] == f"Dr.{space}Lee{space}agrees."


@pytest.mark.parametrize(
    "text",
    [
        "We waited 'til dawn.|Nobody came.|The drivers' strike had begun.",
        "She was in the class of \u201898.|It was small.|The teachers\u2019 room was tiny.",
        "The label read 'Keep dry' in red.|We ignored it.",
        'He is 5\'11" and thin.|The pipe is 2".|His brother is 6\'2" tall.',
        "The beans are roasted in the U.S.|Customers abroad pay for shipping.",
        "She served in the U.S. Navy for a year.|He went to the U.S. Mint in May.",
        "He was very ill.|Doctors sent him home by mail.|The answer was no.|See No. 4.",
        "It went to Norvik Inc.|Analysts chose plan B.|Costs fell.|Orlan Corp. Chairman Lee left.",
        "We sell nails, screws, etc.|Delivery is free.",
        "Ms. Doyon cites Eq. 2 and approx. 40 tests, e.g. Table 3.|Lee et al. (2019) agree.",
        '"Is the gate shut?" Maren asked.|"Stop!" Dr. Sato cried, and it stopped.|Rain fell.',
        'She asked, "Are you ready?"|Tom said nothing.',
        '"Are you ready?"|Tom nodded.',
        "## 2. Terms",
    ],
)
def test_boundaries_at_apostrophes_abbreviations_and_quotations(text):
    """`text` has a "|" in place of each space between sentences."""
    assert Document.from_text(text.replace("|", " ")).sentences == text.split("|")


def test_only_a_long_quotation_is_split():
    assert len(Document.from_text('He said, "It rained. We left." Nobody replied.')) == 2
    sentences = Document.from_text(f'He said, "{"It rained. " * 40}We left." Nobody did.').sentences
    assert sentences[-3:] == ["It rained.", 'We left."', "Nobody did."]


@pytest.mark.parametrize(
    "sentences",
    [
        ["The committee met on Tuesday and\nagreed to fund the roof at old\nSaint Anne's School."],
        ["The grant was first proposed by\nJ. Smith."],
        ["A report on the condition of the bridges and tunnels of the line", "The work is done."],
        ["# Notes", "none yet"],
        [
            "| Name | Notes on the condition of the bridges and tunnels of the line |",
            "| A. B | C |",
        ],
    ],
)
def test_only_wrapped_lines_are_joined(sentences):
    assert Document.from_text("\n".join(sentences)).sentences == sentences
