"""Synthetic distractors: sentences that resemble the answer's sentence but do not answer."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rationale_plugins.formats.adversarial import insert_sentence
from rationale_plugins.formats.documents import Span
from rationale_plugins.formats.questions import Question
from rationale_plugins.formats.words import get_stem_set
from rationale_plugins.graphs.graph import PREDICATE, Graph
from rationale_plugins.graphs.pipeline import QuestionGraphs

# The labels of substitutes that are not entities.
_PHRASE, _WORD = "phrase", "word"
_LONG_WORD_PATTERN = re.compile(r"\b[a-z]{4,}\b")
_DO_SUPPORT_PATTERN = re.compile(r"\b(did|does|do) ")
MAX_SAMPLING_ATTEMPTS = 20


def add_distractors(examples: Sequence[QuestionGraphs], fraction: float) -> Iterator[Question]:
    """Yield all `examples`, about `fraction` of them with a distractor at a sentence boundary.

    The result is deterministic for the same `examples`.
    """
    rng = random.Random(0)
    generator = _DistractorGenerator(examples, rng)
    for gold, question, context in examples:
        if rng.random() < fraction and (sentence := generator.make_text(gold, question, context)):
            offsets = [
                offset
                for offset in [*(start for start, _ in context.sentences), len(gold.context)]
                if not any(start < offset < end for start, end in gold.answer_spans)
            ]
            yield insert_sentence(gold, sentence, rng.choice(offsets))
        else:
            yield gold


class _DistractorGenerator:
    """Generate distractors with substitutes that are sampled from the contexts of `examples`."""

    def __init__(self, examples: Sequence[QuestionGraphs], rng: random.Random) -> None:
        self._rng = rng
        self._texts_by_label: defaultdict[str, list[str]] = defaultdict(list)
        for context in {gold.context: context for gold, _, context in examples}.values():
            for node in context.nodes:
                for entity in node.entities:
                    self._texts_by_label[entity.label].append(entity.text)
                if node.role in ("ARG0", "ARG1") and not node.entities:
                    self._texts_by_label[_PHRASE].append(node.text)
                    self._texts_by_label[_WORD] += _LONG_WORD_PATTERN.findall(node.text)

    def make_text(self, gold: Question, question: Graph, context: Graph) -> str | None:
        """Return a distractor for `gold`, or None if there is nothing to substitute.

        It is the answer's sentence or the question as a statement, with another answer and with a
        name, number or word of the question replaced.
        """
        if question.wh is None or not gold.answer_spans:
            return None
        start, end = gold.answer_spans[0]
        entities = (entity for node in context.nodes for entity in node.entities)
        labels = (entity.label for entity in entities if entity.start < end and start < entity.end)
        answer = self._sample_substitute(gold.context[start:end], next(labels, _PHRASE), gold)
        targets = self._sample_targets(question)
        substitutes = {text: self._sample_substitute(text, label, gold) for text, label in targets}
        if answer is None or not substitutes or None in substitutes.values():
            return None
        sentence = next((span for span in context.sentences if start < span[1]), None)
        sentence_start, sentence_end = sentence or context.sentences[-1]
        prefix, suffix = gold.context[sentence_start:start], gold.context[end:sentence_end]
        has_target = any(text in prefix or text in suffix for text in substitutes)
        if self._rng.random() < 0.5 or not has_target:
            prefix, suffix = _convert_to_statement(question.text, question.nodes[question.wh][:2])
        pattern = "|".join(map(re.escape, sorted(substitutes, key=len, reverse=True)))
        prefix = re.sub(pattern, lambda match: substitutes[match[0]] or "", prefix)
        suffix = re.sub(pattern, lambda match: substitutes[match[0]] or "", suffix)
        distractor = " ".join(f"{prefix}{answer}{suffix}".split())
        return distractor[0].upper() + distractor[1:]

    def _sample_targets(self, question: Graph) -> list[tuple[str, str]]:
        """Return (text, label) pairs to replace: some entities, or else one word of an argument."""
        nodes = [node for index, node in enumerate(question.nodes) if index != question.wh]
        entities = [(entity.text, entity.label) for node in nodes for entity in node.entities]
        if entities := list(dict.fromkeys(entities)):
            return self._rng.sample(entities, self._rng.randint(1, len(entities)))
        argument_text = " ".join(node.text for node in nodes if node.role != PREDICATE)
        long_words = _LONG_WORD_PATTERN.findall(argument_text)
        return [(self._rng.choice(long_words), _WORD)] if long_words else []

    def _sample_substitute(self, text: str, label: str, gold: Question) -> str | None:
        """Return a `label` text with a word that is not in `text`, the question or an answer."""
        used_words = get_stem_set(" ".join((text, gold.question, *gold.answers)))
        candidates = self._texts_by_label[label] or self._texts_by_label[_PHRASE] or [text]
        for _ in range(MAX_SAMPLING_ATTEMPTS):
            substitute, number_count = re.subn(r"\d+", self._shift_number, text)
            if not number_count:
                substitute = self._rng.choice(candidates)
            if not get_stem_set(substitute) <= used_words:
                return substitute
        return None

    def _shift_number(self, match: re.Match[str]) -> str:
        shift = self._rng.choice([-1, 1]) * self._rng.randint(1, 9)
        return str(abs(int(match[0][-9:]) + shift))


def _convert_to_statement(question: str, wh_span: Span) -> tuple[str, str]:
    """Return the text around the answer: "Bo win it " and "." for "When did Bo win it?"."""
    prefix, suffix = question[: wh_span[0]], question[wh_span[1] :].strip(" ?")
    auxiliary, _, clause = suffix.partition(" ")
    if _DO_SUPPORT_PATTERN.match(suffix):
        return f"{clause} {prefix.lower()}", "."
    if auxiliary in ("is", "was", "are", "were"):
        return f"{clause} {auxiliary} {prefix.lower()}", "."
    return prefix, f" {suffix}."
