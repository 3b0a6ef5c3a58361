"""The adversarial SQuAD sets (Jia and Liang 2017), whose variants append a distractor sentence."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.documents import Document, Source, Span
from rationale_plugins.formats.questions import Question

_VARIANT_ID = re.compile(r"(.+)-high-conf-turk\d+")


def find_original_id(question: Question, questions_by_id: Mapping[str, Question]) -> str | None:
    """Return the id of the original that `question` is a variant of, or None.

    A variant's id has the suffix of the published sets, or extends with a hyphen the id of an
    item of `questions_by_id` that has the same question text.
    """
    question_id = str(question.id)
    if match := _VARIANT_ID.fullmatch(question_id):
        return match[1]
    for hyphen in re.finditer("-", question_id):
        prefix = question_id[: hyphen.start()]
        if prefix in questions_by_id and questions_by_id[prefix].question == question.question:
            return prefix
    return None


def insert_sentence(question: Question, sentence: str, offset: int) -> Question:
    """Insert `sentence` at `offset` in the context of `question`, and shift the spans after it."""
    context = _insert_text(question.context, sentence, offset)
    return _replace_context(
        question, context, lambda start: (start >= offset) * (len(sentence) + 1)
    )


def move_distractors(questions: Sequence[Question], fraction: float) -> Iterator[Question]:
    """Yield the variants in `questions`, with each distractor moved to a sentence boundary.

    `fraction` is the fraction of the original sentences that precede it.
    """
    if not 0 <= fraction <= 1:
        raise InputError(f"move_distractors must be from 0 (start) to 1 (end); got {fraction}")
    questions_by_id = {str(question.id): question for question in questions}
    variants = [
        (question, questions_by_id.get(original_id))
        for question in questions
        if (original_id := find_original_id(question, questions_by_id))
    ]
    if not variants:
        raise InputError("move_distractors needs a file like addSent, with originals and variants")
    for variant, original in variants:
        if original is None:
            raise InputError(
                f"{variant.location}: move_distractors needs its original; read the whole file"
            )
        yield _move_distractor(variant, original.context.rstrip(), fraction)


def _move_distractor(variant: Question, passage: str, fraction: float) -> Question:
    if not variant.context.startswith(passage):
        raise InputError(
            f"{variant.location}: the context does not begin with the original context"
        )
    sentence_starts = [start for start, _ in Document.from_text(passage).spans]
    offset = [*sentence_starts, len(passage)][int(fraction * len(sentence_starts))]
    distractor = variant.context[len(passage) :].strip()
    context = _insert_text(passage, distractor, offset)
    distractor_shift = context.index(distractor, offset) - variant.context.rindex(distractor)

    def get_shift(start: int) -> int:
        if start >= len(passage):  # The span is in the distractor.
            return distractor_shift
        return len(distractor) + 1 if start >= offset else 0

    return _replace_context(variant, context, get_shift)


def _insert_text(context: str, sentence: str, offset: int) -> str:
    padded = f" {sentence}" if offset == len(context) else f"{sentence} "
    return context[:offset] + padded + context[offset:]


def _replace_context(question: Question, context: str, get_shift: Callable[[int], int]) -> Question:
    """Set the `context` of `question`, and move each of its spans by `get_shift(start)`."""

    def shift_span(span: Span) -> Span:
        shift = get_shift(span[0])
        return span[0] + shift, span[1] + shift

    return replace(
        question,
        context=context,
        answer_spans=tuple(map(shift_span, question.answer_spans)),
        explain=question.explain and shift_span(question.explain),
        sources=tuple(
            Source(name, start + get_shift(start - 1), end + get_shift(end))
            for name, start, end, *_ in question.sources
        ),
    )
