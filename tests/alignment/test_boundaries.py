"""Whole names, range endpoints and repeated answers."""

import pytest

from rationale_plugins.alignment.modules.boundaries import adjust_span, is_repeated_answer


def adjust_marked_span(question, marked_context):
    """Return the adjusted text of the span in square brackets in `marked_context`."""
    start, end = marked_context.index("["), marked_context.index("]") - 1
    context = marked_context.replace("[", "").replace("]", "")
    return context[slice(*adjust_span(question, context, (start, end)))]


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ("It was founded by [林]美華 in 1998.", "林美華"),
        ("It was won by 박[서]윤 on Sunday.", "박서윤"),
        ("The shop is called さく[ら堂] and sells tea.", "さくら堂"),
        ("It was drawn by [宮崎] 駿 in Tokyo.", "宮崎 駿"),
        ("It was sung by [マリア]・カラス in Rome.", "マリア・カラス"),
        ("It was danced by Анна [Павлова] in 1907.", "Анна Павлова"),
        ("It was written by [نجيب] محفوظ in Cairo.", "نجيب محفوظ"),
        ("It was written by [प्रेम]चंद in Hindi.", "प्रेमचंद"),
        ("It was led by [Dr 王]志遠 and 林美華.", "Dr 王志遠"),
        ("It was led by 王志遠、[林]美華 and others.", "林美華"),
        ("It was led by [Lin Meihua] 林美華 in 1998.", "Lin Meihua"),
        ("It was led by [Zoë] Åberg in 1998.", "Zoë"),
        ("Signed: [李]明", "李明"),
        ("工作室由[林美華]創立。", "林美華"),
        ("Балет поставила [Анна Павлова] в Москве.", "Анна Павлова"),
    ],
)
def test_span_extends_to_a_whole_name_in_latin_text(context, expected):
    assert adjust_marked_span("Who?", context) == expected


@pytest.mark.parametrize(
    ("question", "context", "expected"),
    [
        ("What is the minimum age?", "It is for children aged [8-12].", "8"),
        ("What is the maximum age?", "It is for [children aged 8-12].", "12"),
        ("When did his reign begin?", "He reigned [1402–1419].", "1402"),
        ("When did she die?", "Tova Berg ([1881]–1954) was a sculptor.", "1954"),
        ("When was she born?", "She ([3 May 1881 – 4 June 1954]) carved.", "3 May 1881"),
        ("When did she die?", "She ([May 3, 1881 – June 4, 1954]) carved.", "June 4, 1954"),
        ("In what year did she die?", "She ([3 May 1881] – 4 June 1954) carved.", "1954"),
        ("When did she die?", "She (3 May 1881 – 4 June [1954]) carved.", "1954"),
        ("What is the lowest temperature?", "Store it at [-10 to 40 °C].", "-10"),
        ("What is the highest temperature?", "Store it at [-10 to 40 °C].", "40 °C"),
        ("What is the highest temperature?", "It works at [5–40 °]C.", "40 °C"),
        ("What is the last page?", "It covers pages [45–67].", "67"),
        ("What is the maximum load?", "It takes [between 5 kg and 20 kg].", "20 kg"),
        ("What is the cheapest ticket?", "Tickets cost [$5–$12].", "$5"),
        ("When does the shop close?", "Visit us [9:00-17:30] daily.", "17:30"),
        ("When does the shop close?", "The shop is open [9am to 5pm].", "5pm"),
        ("When does the fair end?", "The fair runs [3–7 June].", "7 June"),
        ("When did he die?", "Aristo ([384–322 BC]) taught.", "322 BC"),
        ("What is the age range?", "It is for children aged [8-12].", "8-12"),
        ("What are the minimum and maximum ages?", "It is for ages [8-12].", "8-12"),
        ("What is the maximum load?", "The maximum load is [20-25 kg].", "20-25 kg"),
        ("How did the game end?", "They won [24–10].", "24–10"),
        ("How did the game end?", "They lost [10–24].", "10–24"),
        ("When did his reign end?", "He reigned [1402–19].", "1402–19"),
        ("When does the lease start?", "It is valid from [2020-05-01].", "2020-05-01"),
        ("Who was born there?", "It was [Tova Berg (1881–1954)].", "Tova Berg (1881–1954)"),
    ],
)
def test_question_about_one_end_of_a_range_gets_that_end(question, context, expected):
    assert adjust_marked_span(question, context) == expected


@pytest.mark.parametrize(
    ("answer", "is_repeated"),
    [("in Ghent", True), ("Keel", True), ("Dr Rosa Keel", True), ("Rosa Ash", False)],
)
def test_answer_that_includes_or_is_part_of_another_is_repeated(answer, is_repeated):
    assert is_repeated_answer(answer, ["Ghent", "Rosa Keel", "."]) == is_repeated
