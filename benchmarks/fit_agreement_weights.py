"""Fit `FEATURE_WEIGHTS` and `DETECTOR_WEIGHTS` of `alignment/modules/agreement.py` on SQuAD dev.

The positives are synthetic distractors. The negatives are the sentences that contain an answer,
paired with the original question and, for half of the questions, also with a lowercase one.
`FEATURE_WEIGHTS` uses contexts that are not in addSent, and `DETECTOR_WEIGHTS` the tuning
articles, with their addSent distractors. The detector runs before the QA model, so the sentences
without an answer are also among its negatives.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from questions import SQUAD_1, read_half
from sklearn.linear_model import LogisticRegression

from rationale_plugins.alignment.modules.agreement import DistractorFeatures, extract_features
from rationale_plugins.alignment.modules.distractors import add_distractors
from rationale_plugins.formats.documents import find_overlapping_spans
from rationale_plugins.formats.questions import Question, read_questions
from rationale_plugins.graphs.pipeline import GraphPipeline

SQUAD_DIRECTORY = "$RATIONALE_DATA/squad"
INVERSE_REGULARIZATION = 10


# The features of a sentence, whether it is a distractor, and its weight in the regression.
type Sample = tuple[DistractorFeatures, bool, float]


def collect_sentences(questions: Iterable[Question], other_weight: float = 0) -> list[Sample]:
    """Return the samples of `questions`. A sentence without an answer has `other_weight`."""
    pipeline = GraphPipeline()
    examples = list(pipeline.iter_question_graphs(questions))
    lowercased = [
        replace(gold, question=gold.question.lower().rstrip("? ")) for gold, *_ in examples[::2]
    ]
    sentences = []
    for gold, question, context in [*examples, *pipeline.iter_question_graphs(lowercased)]:
        by_sentence = extract_features(question, context)
        indices = find_overlapping_spans(context.sentences, *gold.answer_spans[0])[:1]
        for index, (_, features) in by_sentence.items():
            if weight := 1 if index in indices else other_weight:
                sentences.append((features, False, weight))
    return sentences + collect_distractors(
        list(add_distractors(examples, 1)), [gold.context for gold, *_ in examples]
    )


def collect_distractors(questions: list[Question], original_contexts: list[str]) -> list[Sample]:
    """Return a sample of the sentence that each of `questions` adds to its original context."""
    sentences: list[Sample] = []
    augmented = GraphPipeline().iter_question_graphs(questions)
    for original_context, (_, question, context) in zip(original_contexts, augmented, strict=True):
        candidates = [
            features
            for index, (_, features) in extract_features(question, context).items()
            if context.text[slice(*context.sentences[index])] not in original_context
        ]
        if candidates:
            sentences.append(
                (max(candidates, key=lambda features: features.bigram_recall), True, 1)
            )
    return sentences


def print_weights(sentences: list[Sample], feature_count: int) -> None:
    """Fit and print the weights of the first `feature_count` features of `sentences`."""
    features, labels, weights = map(np.array, zip(*sentences, strict=True))
    alpha = 1 / INVERSE_REGULARIZATION
    regression = LogisticRegression(alpha=alpha, fit_intercept=False, max_iter=1000)
    regression.fit(features[:, :feature_count], labels, weights)
    print(f"{labels.sum():,} distractors among {len(labels):,} sentences")
    print(DistractorFeatures(*regression.coef_[0].round(2).tolist()), flush=True)


def fit_detector() -> None:
    sentences = collect_sentences(read_half(SQUAD_1, is_tuning=True)[:1500], other_weight=0.3)
    addsent = read_half("squad/addsent.json", is_tuning=True)
    contexts = {question.id: question.context for question in addsent}
    variants = [question for question in addsent if "-" in question.id][:800]
    originals = [contexts[variant.id.split("-")[0]] for variant in variants]
    # Each counts three times, since the synthetic distractors are more numerous and less varied.
    sentences += 3 * collect_distractors(variants, originals)
    overlapping = [sample for sample in sentences if sample[0].word_recall]
    print_weights(overlapping, len(DistractorFeatures._fields))


def main() -> None:
    excluded = {gold.context for gold in read_questions(f"{SQUAD_DIRECTORY}/addsent.json")}
    questions = read_questions(f"{SQUAD_DIRECTORY}/dev-v1.1.json[:30%]")
    print_weights(collect_sentences(gold for gold in questions if gold.context not in excluded), 8)
    fit_detector()


if __name__ == "__main__":
    main()
