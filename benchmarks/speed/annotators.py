"""Time our SRL and coreference annotators against the upstream predictors, and compare outputs.

The upstream side calls `predict` on each sentence for SRL and on each text for coreference. Both
sides start from raw text, use the same archives and threads, and alternate. No cache is used.
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from allennlp.common.util import lazy_groups_of
from allennlp.predictors import Predictor

from rationale_plugins.common.allocator import reuse_freed_memory
from rationale_plugins.formats.questions import read_questions
from rationale_plugins.graphs.annotators.coref import CorefAnnotator
from rationale_plugins.graphs.annotators.srl import SrlAnnotator
from rationale_plugins.graphs.parse import Parse
from rationale_plugins.graphs.spacy_models import DEFAULT_MODEL, Parser
from rationale_plugins.graphs.tags import convert_prediction_to_frames

PASSAGES_PER_ROUND = 40


def predict_upstream_frames(predictor: Any, parse: Parse) -> list[Any]:
    frames = []
    for start, end in parse.sentences:
        output = predictor.predict(parse.text[slice(*parse.get_character_span(start, end))])
        for frame in convert_prediction_to_frames(output):
            frames.append([(role, start + a, start + b) for role, a, b in frame])
    return frames


def predict_upstream_clusters(predictor: Any, parse: Parse) -> list[Any]:
    # The upstream model fails on a text so short that it keeps no span.
    if len(parse) * predictor._model._spans_per_word < 1:
        return []
    # It counts line breaks and runs of spaces as words, and we do not.
    clusters = predictor.predict(" ".join(parse.text.split()))["clusters"]
    return [[(start, last + 1) for start, last in cluster] for cluster in clusters]


def collect_spans(frames: list[Any], clusters: list[Any], verbs: set[int]) -> dict[str, set[Any]]:
    """Return each role with its verb, and each mention with its predecessor in its cluster."""
    return {
        "roles": {
            (get_verb_index(frame), span)
            for frame in frames
            if get_verb_index(frame) in verbs
            for span in frame
        },
        "links": {link for cluster in clusters for link in pairwise(cluster)},
    }


def get_verb_index(frame: Any) -> int:
    return frame[0][1]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("srl")
    parser.add_argument("coref")
    parser.add_argument("--data", default="$RATIONALE_DATA/squad/dev-v1.1.json")
    parser.add_argument("--passages", type=int, default=80)


def run_benchmark(args: argparse.Namespace) -> None:
    reuse_freed_memory()

    questions: dict[str, list[str]] = {}
    for row in read_questions(args.data):
        questions.setdefault(row.context, []).append(row.question)
    passages = random.Random(0).sample(sorted(questions), args.passages)
    spacy, upstream_srl = Parser(DEFAULT_MODEL), Predictor.from_path(args.srl)
    upstream_coref = Predictor.from_path(args.coref)
    annotators = {
        p: (SrlAnnotator(args.srl, p), CorefAnnotator(args.coref, p)) for p in ("auto", "fp32")
    }
    warm_up = spacy(passages[:1])
    (
        predict_upstream_frames(upstream_srl, warm_up[0]),
        predict_upstream_clusters(upstream_coref, warm_up[0]),
    )
    for srl, coref in annotators.values():
        srl(warm_up), coref(warm_up)

    seconds: Counter[Any] = Counter()
    counts: Counter[Any] = Counter()

    @contextmanager
    def accumulate_time(*name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] += time.perf_counter() - start

    for group in lazy_groups_of(passages, PASSAGES_PER_ROUND):
        texts = [text for passage in group for text in (passage, *questions[passage])]
        counts["texts"] += len(texts)
        with accumulate_time("spacy"):
            parses = spacy(texts)
        with accumulate_time("upstream", "srl"):
            frames = [predict_upstream_frames(upstream_srl, parse) for parse in parses]
        with accumulate_time("upstream", "coref"):
            clusters = [predict_upstream_clusters(upstream_coref, parse) for parse in parses]
        for precision, (srl, coref) in annotators.items():
            with accumulate_time(precision, "srl"):
                our_frames = srl(parses)
            with accumulate_time(precision, "coref"):
                our_clusters = coref(parses)
            for text in range(len(texts)):
                # spaCy sees a sentence alone on the upstream side, and may then find other verbs.
                both = [set(map(get_verb_index, side[text])) for side in (frames, our_frames)]
                verbs = both[0] & both[1]
                expected = collect_spans(frames[text], clusters[text], verbs) | {"verbs": both[0]}
                actual = collect_spans(our_frames[text], our_clusters[text], verbs) | {
                    "verbs": both[1]
                }
                for output_type in expected:
                    counts[precision, output_type, "upstream"] += len(expected[output_type])
                    counts[precision, output_type, "ours"] += len(actual[output_type])
                    counts[precision, output_type, "both"] += len(
                        expected[output_type] & actual[output_type]
                    )

    print(f"{args.passages} passages and their questions: {counts['texts']} texts\n")
    print("| System | Shared parse, s | SRL, s | Coreference, s | Ratio |\n|---|---|---|---|---|")
    for system in ("upstream", *annotators):
        durations = [
            seconds["spacy",] * (system != "upstream"),
            seconds[system, "srl"],
            seconds[system, "coref"],
        ]
        ratio = (seconds["upstream", "srl"] + seconds["upstream", "coref"]) / sum(durations)
        print(f"| {system} | {' | '.join(f'{value:.1f}' for value in [*durations, ratio])} |")
    print("\n| Precision | Output | Upstream | Ours | In both |\n|---|---|---|---|---|")
    for precision in annotators:
        for output_type in ("verbs", "roles", "links"):
            row = (
                str(counts[precision, output_type, side]) for side in ("upstream", "ours", "both")
            )
            print(f"| {precision} | {output_type} | {' | '.join(row)} |")
