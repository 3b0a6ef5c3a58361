"""The report: its behavior in a real browser, and the command and function that write it."""

import csv
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from browser_helpers import launch_browser
from playwright.sync_api import expect
from prediction_helpers import make_answer_row
from tiny import FIXTURES

import rationale_plugins as rp
from rationale_plugins.alignment.modules.answer import (
    AlignedPair,
    Alignment,
    AnswerDecision,
    AnswerOption,
)
from rationale_plugins.analysis.correctness import PredictionMetrics
from rationale_plugins.formats.predictions import parse_prediction
from rationale_plugins.formats.questions import parse_question
from rationale_plugins.formats.selection import parse_example
from rationale_plugins.report.formatting import format_percent
from rationale_plugins.report.page import render_report
from rationale_plugins.report.text import format_prediction
from rationale_plugins.selection.modules.decision import Decision

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

MARKUP_TEXT = (
    "</script><!--<script>document.title='run'</script><img src=x onerror=alert(1)> &amp; {{ 1 }}"
)
HEBREW_TEXT = "מאדים הוא כוכב לכת אדום."


@pytest.fixture(scope="module")
def browser_context():
    with launch_browser() as browser:
        yield browser.new_context(offline=True)


@pytest.fixture
def open_report(browser_context, tmp_path):
    """Open a report. Fail if it raises an error, opens a dialog, logs or requests another file."""
    events, path, page = [], tmp_path / "report.html", browser_context.new_page()
    for event_name in ("pageerror", "dialog", "console"):
        page.on(event_name, lambda event: events.append(event))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request))

    def open_page(rows, title="A test", extra_columns=()):
        path.write_text(render_report((("", row) for row in rows), title, extra_columns))
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not events


def make_selection(name, label="yes", rationale=(0,), confidence=0.9, abstained=False, **columns):
    row = {"id": name, "query": f"About {name}?", "document": ["Mars is red.", "It is cold."]}
    example = parse_example(row | {"label": "yes", "evidence": [0]} | columns, "")
    logits = {"yes": 0, label: 1}
    scores = [0.25 if index else 0.75 for index in range(len(example.document))]
    calibration = {"confidence": confidence, "abstained": abstained}
    return Decision(example, logits, logits, False, [], rationale, scores, **calibration).to_json()


def make_answer(name="Ada", gold="Ada"):
    question, context = "Who built the mill?", f"{name} built the old mill. Bo sold it."
    example = parse_question({"id": "q", "question": question, "context": context, "answers": gold})

    def find_span(text, substring):
        return text.index(substring), text.index(substring) + len(substring)

    def make_option(*links):
        pairs = tuple(
            AlignedPair(find_span(question, question_node), find_span(context, node), score, {})
            for question_node, (node, score) in zip(
                ["Who", "built", "the mill"], links, strict=True
            )
        )
        return AnswerOption(pairs[0].context, Alignment(pairs, 0, 9.0))

    best = make_option((name, 9.0), ("built", 8.0), ("the old mill", 4.5))
    alternative = make_option(("Bo", 3.0), ("sold", 1.0), ("the old mill", 4.5))
    return AnswerDecision(example, "alignment", best, (alternative,), confidence=0.8).to_json()


def get_visible_names(page):
    headings = page.locator("article h2").all_text_contents()
    return [heading.removeprefix("About ").removesuffix("?") for heading in headings]


ROWS = [
    make_selection("right"),
    make_selection("wrong", "no", confidence=0.6, topic="Zoë", salary="confidential"),
    make_selection("lucky", rationale=(1,), confidence=0.99),
    make_selection("unsure", confidence=0.5, abstained=True),
]


def test_rationale_is_highlighted_in_the_full_document(open_report):
    page = open_report(ROWS)
    card = page.locator("article").nth(2)
    assert card.locator(".text").text_content() == "Mars is red.0.75 · gold It is cold.0.25"
    assert card.locator("mark").all_text_contents() == ["It is cold."]
    assert card.locator(".gold").all_text_contents() == ["Mars is red."]
    assert "for the wrong reason" in card.text_content()
    assert "Accuracy50.0%" in page.text_content("#summary")


def test_search_filter_and_order_are_keyboard_accessible(open_report):
    page = open_report(ROWS, extra_columns=["topic"])
    page.keyboard.type("/zoe\u0308")
    assert get_visible_names(page) == ["wrong"]
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    for expected in (["wrong"], ["lucky"], ["unsure"]):
        page.keyboard.press("ArrowDown")
        assert get_visible_names(page) == expected
    for key in ("Home", "Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    assert get_visible_names(page) == ["lucky", "right", "wrong", "unsure"]
    page.fill("#search", "no such text")
    assert page.text_content("#count") == "No rows match"


def test_answer_card_shows_links_and_alternatives(open_report):
    page = open_report([make_answer(), make_answer(gold="Bo")])
    card = page.locator("article").first
    assert card.locator("h2").text_content() == "Who1 built2 the mill3?"
    passage = card.locator(".text").first
    assert passage.text_content() == "Ada1 built2 the old mill3. Bo sold it."
    assert passage.locator("mark").all_text_contents() == ["Ada"]
    assert "the old mill4.5⚠ weakest link, gap 4.5" in card.locator(".weakest").first.text_content()
    assert not card.locator("details table").is_visible()
    card.locator("summary").press("Enter")
    assert "built\tsold\t1.0" in card.locator("details table").inner_text()
    assert page.text_content("#filter [value=wrong]") == "Wrong (1)"


def test_input_text_is_escaped_and_has_its_own_direction(open_report):
    columns = {"query": MARKUP_TEXT, "evidence": None, MARKUP_TEXT: MARKUP_TEXT}
    rows = [
        make_selection(MARKUP_TEXT, MARKUP_TEXT, document={MARKUP_TEXT: "<b>Bold"}, **columns),
        make_answer(MARKUP_TEXT, MARKUP_TEXT),
        make_selection("rtl", query=HEBREW_TEXT, document=[HEBREW_TEXT, MARKUP_TEXT]),
    ]
    page = open_report(rows, MARKUP_TEXT, [MARKUP_TEXT])
    assert page.title() == page.text_content("article h2") == page.text_content("h3") == MARKUP_TEXT
    assert page.locator("main img, main script, main b:not(.number)").count() == 0
    card, script = page.locator("article").last, "element => getComputedStyle(element).direction"
    for selector, direction in {"h2": "rtl", ".text": "rtl", ".verdict": "ltr"}.items():
        assert card.locator(selector).evaluate(script) == direction


def test_non_finite_confidence_does_not_break_the_embedded_json(open_report):
    page = open_report([ROWS[0] | {"confidence": value} for value in (math.nan, math.inf, None)])
    assert get_visible_names(page) == ["right"] * 3


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_contrast_ratio_exceeds_4_5(open_report, scheme):
    page = open_report([*ROWS, make_answer()])
    page.emulate_media(color_scheme=scheme)
    # Shape: (element_count, 2, 3), the RGB values of the text and of its background.
    colors = page.evaluate(
        """[...document.querySelectorAll("header *, .rp-card *")].map((element) => {
            let ancestor = element;
            const getBackground = () => getComputedStyle(ancestor).backgroundColor;
            while (getBackground().endsWith(", 0)")) ancestor = ancestor.parentElement;
            const colors = [getComputedStyle(element).color, getBackground()];
            return colors.map((color) => color.match(/\\d+/g).map(Number));
        })"""
    )
    luminances = ((np.array(colors) / 255 + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    ratios = (luminances[:, 0] + 0.05) / (luminances[:, 1] + 0.05)
    assert ratios.min() > 4.5 if scheme == "dark" else ratios.max() < 1 / 4.5


def test_ten_thousand_rows_are_paginated(open_report):
    page = open_report([ROWS[0] | {"query": f"About {index}?"} for index in range(10_000)])
    assert get_visible_names(page) == list(map(str, range(50)))
    page.click("#next")
    assert get_visible_names(page)[0] == "50"
    assert page.text_content("#count") == "51–100 of 10,000"
    page.fill("#search", "about 9999")
    assert get_visible_names(page) == ["9999"]


def make_numbered_rows(row_count):
    """Return rows whose confidence increases. Every odd-numbered query is predicted wrongly."""
    rows = [make_selection("", "yes"), make_selection("", "no")]
    return [
        rows[index % 2] | {"query": f"About {index}?", "confidence": index / row_count}
        for index in range(row_count)
    ]


def get_options(page, selector):
    return page.locator(f"{selector} option").all_text_contents()


def get_highlighted_texts(page):
    return page.evaluate(
        """[...CSS.highlights.get("search")].map((match) => {
            const range = new Range();
            range.setStart(match.startContainer, match.startOffset);
            range.setEnd(match.endContainer, match.endOffset);
            return range.toString();
        })"""
    )


def export_rows(page):
    with page.expect_download() as download:
        page.click("#export")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_url_restores_the_controls_and_the_page(open_report):
    page = open_report(make_numbered_rows(240))
    page.fill("#search", "mars red")
    page.select_option("#label", "no")
    page.evaluate("scrollTo(0, 3000)")
    page.select_option("#order", "descending")
    assert page.evaluate("scrollY") == 0
    page.fill("#page", "99")
    page.keyboard.press("Enter")
    assert page.url.endswith("#search=mars+red&label=no&order=descending&page=3")
    page.reload()
    assert page.input_value("#search") == "mars red"
    assert get_visible_names(page) == list(map(str, range(39, 0, -2)))
    page.go_back()
    expect(page.locator("#count")).to_have_text("1–50 of 120")


def test_row_link_opens_the_page_of_that_row(open_report):
    page = open_report(make_numbered_rows(120))
    page.locator(".permalink").nth(7).click()
    assert page.url.endswith("#row=8")
    url = page.url.partition("#")[0]
    page.goto(f"{url}#label=no&order=unknown&row=81")
    page.reload()
    expect(page.locator(".linked h2")).to_be_in_viewport()
    assert page.text_content(".linked h2") == "About 80?"
    assert page.text_content("#count") == "51–100 of 120"
    page.goto(f"{url}#row=121")
    expect(page.locator("#notice")).to_have_text("There is no row 121: the last is 120.")


def test_export_and_print_include_the_filtered_rows_of_every_page(open_report):
    page = open_report(make_numbered_rows(120))
    page.select_option("#filter", "wrong")
    page.select_option("#order", "descending")
    page.click("#next")
    rows, expected_names = export_rows(page), list(map(str, range(119, 0, -2)))
    assert [row["query"] for row in rows] == [f"About {name}?" for name in expected_names]
    expected = {"row": "120", "prediction": "no", "gold": "yes", "evidence": "Mars is red."}
    assert rows[0].items() >= expected.items()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert get_visible_names(page) == expected_names
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert get_visible_names(page) == expected_names[50:]


def test_export_keeps_text_and_neutralizes_formulas(open_report):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t1", "\u200b=1", "＝1"]
    texts = ['Zoë said "a, b"\nand left.', "-3.5", "a=b"]
    rows = [make_selection(text, query=text, **{"=note": text}) for text in formulas + texts]
    exported = export_rows(open_report(rows, extra_columns=["=note"]))
    for column in ("id", "query", "'=note"):
        assert [row[column] for row in exported] == [f"'{text}" for text in formulas] + texts


def test_search_matches_words_accents_and_quotes_and_highlights_them(open_report):
    document = ["Zoe\u0308’s café is on the Straße.", "It has C++ (and\n tea)."]
    page = open_report([make_selection("match", document=document), *ROWS])
    for query, expected_texts in {
        "CAFE zoë's": ["café", "Zoe\u0308’s"],
        "strasse match c++": ["Straße", "match", "match", "C++"],
        "“(and tea)”": ["(and\n tea)"],
    }.items():
        page.fill("#search", query)
        assert get_visible_names(page) == ["match"]
        assert get_highlighted_texts(page) == expected_texts
    for query in ("cafe mars", '"tea and"'):
        page.fill("#search", query)
        assert get_visible_names(page) == []


def test_menu_counts_follow_the_search_until_it_is_cleared(open_report):
    page = open_report(ROWS)
    page.fill("#search", "lucky")
    assert get_options(page, "#filter")[:3] == [
        "All rows (1)",
        "Wrong (0)",
        "Right for the wrong reason (1)",
    ]
    assert get_options(page, "#label") == ["Any label (1)", "no (0)", "yes (1)"]
    page.select_option("#label", "no")
    assert get_options(page, "#filter")[0] == "All rows (0)"
    page.click("#clear")
    assert len(get_visible_names(page)) == 4
    assert get_highlighted_texts(page) == []


def test_long_text_is_folded_around_its_evidence(open_report):
    sentences = [f"Sentence {index} is here." for index in range(300)]
    selection = make_selection("long", rationale=(150,), document=sentences, evidence=None)
    context = " ".join([*sentences[:200], "Ada built it.", *sentences[200:]])
    offset = context.index("Ada")
    answer = make_answer_row("a", "Ada", context=context, start=offset, end=offset + 3)
    page = open_report([selection, answer])
    for card, numbers in zip(
        page.locator("article").all(), (["149", "150", "151"], ["199", "200"]), strict=True
    ):
        assert re.findall(r"Sentence (\d+)", card.inner_text()) == numbers
        assert re.findall(r"Sentence \d+ is here.", card.text_content()) == sentences
    assert page.locator(".fold summary").first.inner_text() == "149 more sentences"
    page.fill("#search", '"sentence 7 is"')
    assert "Sentence 7 is here." in page.locator("article").first.inner_text()


def test_source_and_page_are_shown_and_exported(open_report):
    texts = {"faq.md": "It is cold. " * 9, "manual.pdf": "Mars is red."}
    row = make_selection("paged", rationale=(9,), document=texts, evidence=None)
    row["sources"][1]["page"] = row["rationale"][0]["page"] = 3
    assert ">> Mars is red. [manual.pdf, page 3]" in format_prediction(row)
    page = open_report([row])
    assert page.locator("h3").all_text_contents() == ["manual.pdf, page 3"]
    assert page.locator(".fold summary").all_text_contents() == ["faq.md: 9 sentences"]
    assert export_rows(page)[0]["source"] == "manual.pdf, page 3"


def test_passage_and_its_title_share_one_heading(open_report):
    passages = [{"title": "Mars", "text": "It is red."}, {"text": "It is cold."}]
    page = open_report([make_selection("titled", document=passages)])
    assert page.locator("h3").all_text_contents() == ["Passage 1", "Passage 2"]


def test_figures_account_for_rows_without_gold(open_report):
    unlabeled = {key: value for key, value in ROWS[0].items() if not key.startswith("gold")}
    assert "Answered80.0%" in open_report([*ROWS, unlabeled]).text_content("#summary")
    page = open_report([unlabeled | {"confidence": 0.996}])
    assert get_options(page, "#filter") == ["All rows (1)", "Abstained (0)"]
    assert "confidence 99.6%" in page.text_content("article")


def test_percentage_is_0_or_100_only_if_exact():
    expected = {1: "100%", 0.9996: ">99.9%", 0.996: "99.6%", 0.99: "99%", 1e-5: "<0.1%", 0: "0%"}
    assert {fraction: format_percent(fraction) for fraction in expected} == expected
    assert format_percent(-0.9999, sign="+") == "<-99.9%"


def test_alternative_gold_sets_stay_distinct(open_report):
    page = open_report([make_selection("sets", evidence=[[0, 1], [1]])])
    notes = page.locator("article sup").all_text_contents()
    assert notes == ["0.75 · gold set 1", "0.25 · gold set 1, 2"]
    assert "1 of 2 in set 1, 0 of 1 in set 2." in page.text_content("article")


def test_table_of_links_fits_a_phone(open_report):
    page = open_report([make_answer("Supercalifragilistic" * 3)])
    page.set_viewport_size({"width": 320, "height": 640})
    script = "cells => Math.max(...cells.map((cell) => cell.getBoundingClientRect().right))"
    assert 0 < page.locator("td").evaluate_all(script) < 320
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.fixture(params=["command", "function"])
def write_report(request, allennlp, write_rows):
    """Write the report of `EXAMPLES`, with `allennlp report` or with `save_report`."""

    def run_command(path, extra_columns=()):
        flags = [f"--extra-column={name}" for name in extra_columns]
        allennlp("report", write_rows(ROWS), "-o", path, *flags)

    def call_function(path, extra_columns=()):
        rp.save_report(map(rp.Verdict.from_json, ROWS), path, extra_columns=extra_columns)

    return run_command if request.param == "command" else call_function


def test_report_embeds_only_the_named_extra_columns(write_report):
    write_report(path := Path("report.html"))
    assert not any(text in path.read_text() for text in ("Zoë", "salary", "confidential"))
    write_report(path, ["topic"])
    assert "Zoë" in path.read_text()
    assert "confidential" not in path.read_text()
    with pytest.raises((SystemExit, rp.InputError), match=r"'topics'.*\['topic', 'salary'\]"):
        write_report(path, ["topics"])
    assert "Zoë" in path.read_text()


@pytest.mark.parametrize("content", ["claim,label\nRed?,yes\n", "<!doctype html><p>My page</p>"])
def test_report_does_not_overwrite_a_file_of_another_type(write_report, content):
    Path("existing.html").write_text(content)
    with pytest.raises((SystemExit, rp.InputError), match="exists and is not a report"):
        write_report("existing.html")
    assert Path("existing.html").read_text() == content


def test_command_and_function_write_the_same_page_with_evaluate_metrics(allennlp, archive, capsys):
    source = FIXTURES / "claims/val.jsonl"
    allennlp("evaluate", archive, source, "--predictions-output-file", "val.jsonl")
    expected, results = json.loads(capsys.readouterr().out), list(rp.load(archive).stream(source))
    metrics = PredictionMetrics()
    for result in results:
        metrics.add_prediction(parse_prediction(result.row))
    values = metrics.compute_values()
    assert len(values) == 10
    assert values == {name: expected[name] for name in values}
    allennlp("report", "val.jsonl", "-o", "command.html")
    rp.save_report(results, "function.html", "val.jsonl")
    assert Path("command.html").read_text() == Path("function.html").read_text()
