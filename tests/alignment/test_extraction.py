"""The extractive QA model: its span head, sliding windows and SQuAD metrics."""

import shutil
import unicodedata
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import pytest
import torch
from allennlp_models.rc.tools import squad
from answer_helpers import build_alignment_model, build_model, make_question
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from tiny import MAX_LENGTH
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from rationale_plugins.alignment.metrics import compute_squad_scores, contains_answer
from rationale_plugins.alignment.modules.spans import SpanScores
from rationale_plugins.alignment.modules.windows import WindowSplitter
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding.tokenizer import WordpieceTokenizer

LONG_CONTEXT = "The old mill stood by the slow green river. " * 100 + "Ada wrote it in 1854."
DECOMPOSED_NAME = unicodedata.normalize("NFD", "Zoë")
TOKENS = st.sampled_from(["The", "an", "cat", "Cat's", "a-b", "é", "–", ".", "\n"])
ANSWERS = st.lists(TOKENS, max_size=5).map(" ".join)


class IdentityEncoder:
    """Return each token's id as its vector, and record the inputs."""

    def encode_tokens(self, inputs):
        self.inputs = inputs
        return torch.from_numpy(np.concatenate([window.ids for window in inputs]))


@cache
def load_tokenizer(path):
    return WordpieceTokenizer(path, 512)


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "modernbert"])
def test_best_span_equals_that_of_the_hugging_face_model(get_qa_path, architecture):
    path, example = get_qa_path(architecture), make_question("Who?", "a b c d e f g h")
    inputs = AutoTokenizer.from_pretrained(path)(*example.texts, return_tensors="pt")
    output = AutoModelForQuestionAnswering.from_pretrained(path)(
        **{key: inputs[key] for key in inputs if architecture == "bert" or "type" not in key}
    )

    def score_span(offsets):
        first, last = (inputs.char_to_token(0, offset, 1) for offset in offsets)
        return output.start_logits[0, first] + output.end_logits[0, last]

    candidates = combinations_with_replacement(range(0, len(example.context), 2), 2)
    first, last = max(candidates, key=score_span)
    (answer,) = build_model("qa_baseline", path)([example])["predictions"]
    assert answer.best.span == (first, last + 1)
    # The spans are disjoint.
    offsets = np.ravel(sorted(option.span for option in (answer.best, *answer.alternatives)))
    assert sorted(offsets) == list(offsets)


@pytest.mark.parametrize(
    ("architecture", "prefix"),
    [("bert", "qa_outputs."), ("distilbert", "qa_outputs.bias"), ("modernbert", "head.")],
)
def test_qa_checkpoint_without_head_weights_is_rejected(
    bert, get_qa_path, tmp_path, architecture, prefix
):
    path = str(shutil.copytree(get_qa_path(architecture), tmp_path / "checkpoint"))
    weights = load_file(weights_path := f"{path}/model.safetensors")
    remaining = {name: weight for name, weight in weights.items() if not name.startswith(prefix)}
    save_file(remaining, weights_path, {"format": "pt"})
    with pytest.raises(InputError, match=f"checkpoint has no weights for {prefix}"):
        build_model("qa_baseline", path)
    with pytest.raises(InputError, match=f"checkpoint has no weights for {prefix}"):
        build_alignment_model(bert, lambda _: path)


@given(st.integers(0, 90), st.integers(0, 300), st.none() | st.integers(0, 25))
def test_window_layout_indexes_every_wordpiece(bert, question_length, context_length, stride):
    splitter, encoder = WindowSplitter(load_tokenizer(bert), stride), IdentityEncoder()
    lengths = question_length, context_length
    texts = [" ".join(("abcdefg" * length)[:length]) for length in lengths]
    examples = [make_question("Who?", "Ada."), make_question(*texts)]
    ids, (_, layout) = splitter.encode_examples(encoder, examples)
    assert max(len(window.ids) for window in encoder.inputs) <= MAX_LENGTH
    assert ids[layout.context_indices].tolist() == layout.context.ids.tolist()
    for indices in layout.question_indices:
        assert ids[indices].tolist() == layout.question.ids[: len(indices)].tolist()
    assert layout.is_question_truncated == (question_length > 30 and sum(lengths) > MAX_LENGTH - 3)


def test_stride_larger_than_the_window_is_rejected(bert):
    with pytest.raises(InputError, match=r"id 'q'.*stride must be less than the \d+ .*; got 60"):
        build_model("qa_baseline", bert, stride=60)([make_question("Who?", LONG_CONTEXT, id="q")])


@pytest.mark.parametrize("architecture", ["bert", "roberta"])
@pytest.mark.parametrize(
    ("context", "answer"),
    [
        ("  Ada wrote it.", "Ada"),
        ("It ran 1854–1855.", "1854"),
        (f"We met {DECOMPOSED_NAME} there.", DECOMPOSED_NAME),
        ("🙂 [SEP] [PAR] <s> is text.", "[SEP] [PAR]"),
        (LONG_CONTEXT, "1854"),
    ],
    ids=range(5),
)
def test_training_target_decodes_to_the_gold_offsets(
    get_encoder_path, architecture, context, answer
):
    answers = [{"text": answer, "answer_start": context.find(answer)}]
    example = make_question("Who?", context, answers=answers)
    splitter = WindowSplitter(load_tokenizer(get_encoder_path(architecture)), None)
    ids, (layout,) = splitter.encode_examples(IdentityEncoder(), [example])
    logits = torch.zeros(len(ids), 2, requires_grad=True)
    SpanScores.from_logits(logits, layout).compute_loss(example.answer_spans).backward()
    ((span, posterior),) = SpanScores.from_logits(-100 * logits.grad, layout).iter_best_spans()
    assert (span, posterior) == (example.answer_spans[0], pytest.approx(1))


@given(ANSWERS, st.lists(ANSWERS, max_size=3))
def test_exact_match_and_f1_equal_the_official_scorer(answer, gold_answers):
    references = [gold for gold in gold_answers if squad.normalize_answer(gold)] or [""]
    exact_match = max(squad.compute_exact(answer, gold) for gold in references)
    f1 = max(squad.compute_f1(answer, gold) for gold in references)
    assert compute_squad_scores(answer, gold_answers) == pytest.approx((exact_match, f1))


def test_answer_containment_matches_whole_tokens():
    assert contains_answer("in the Black Sea.", ["x", "The black sea"])
    assert not contains_answer("in 1854", ["18"])
