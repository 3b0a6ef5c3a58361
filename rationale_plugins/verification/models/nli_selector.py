"""The claim checker: it retrieves sentences, classifies them together, and prunes them."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import numpy as np
import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.functional import nll_loss

from rationale_plugins.archival import archives, bundle
from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.common.devices import copy_to_device
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import checkpoints
from rationale_plugins.formats.example import Rationale
from rationale_plugins.formats.premises import build_premise
from rationale_plugins.formats.structure import analyze_structure
from rationale_plugins.selection.classifier import (
    Classifier,
    Evidence,
    SelectionModel,
    validate_positive,
)
from rationale_plugins.selection.dataset_readers.fields import LABEL_NAMESPACE
from rationale_plugins.selection.dataset_readers.sentence_candidates import normalize_text
from rationale_plugins.selection.modules.candidates import Candidates, Truncation
from rationale_plugins.selection.modules.relatedness import get_terms
from rationale_plugins.verification.claim_parts import parse_claims
from rationale_plugins.verification.models.ranker import Query, Ranker
from rationale_plugins.verification.modules import relations, scoring
from rationale_plugins.verification.modules.relations import ENTAILMENT, NEUTRAL, RELATIONS
from rationale_plugins.verification.modules.retrieval import Retrieved
from rationale_plugins.verification.modules.search import (
    Classification,
    RationaleSearch,
    merge_sets,
)

# This vocabulary namespace has a token if the model has a linear layer instead of an NLI head.
_HEAD_NAMESPACE = "head_tags"
# After `_MIN_SENTENCES` sentences, retrieval stops at this many wordpieces, context included.
_MAX_RETRIEVED_LENGTH = 384
_MIN_SENTENCES = 3
# The passages classified alone: the first ones, and those with this coverage of the claim.
_SALIENT_COUNT = 2
_MIN_SALIENT_COVERAGE = 0.5
_NEGATIVE_LOSS_WEIGHT = 0.5


@Model.register("nli_selector")
class NliSelector(Classifier):
    """Classifies a claim from the smallest set of retrieved sentences that gives their verdict.

    # Parameters

    encoder : An NLI checkpoint, including its classification head.
    ranker : A cross-encoder that scores a sentence for a claim. None ranks by shared terms.
    labels : The output label of `entailment`, `contradiction` and `neutral`. Two may be equal.
    infer_labels : Whether to find `labels` among the training labels. If they are not relations,
        or `encoder` is not an NLI checkpoint, a linear layer on `[CLS]` is trained instead.
    classes : The checkpoint's relations in logit order, if its `id2label` does not name them.
    max_sentences : The maximum number of sentences retrieved, without counting their context.
    pairs : The number of passages to try with the best one, if none gives the verdict alone.
    supervised : Whether training uses the gold evidence of the examples that have it.
    temperature : Divides the scores in the softmax that weights the rationales.
    dropout : The dropout rate on `[CLS]`, if there is a linear layer.
    """

    encoder_blocks = ("encoder", "ranker")
    support_weights = scoring.CLAIM_WEIGHTS
    authorized_missing_keys: ClassVar[list[str]] = [r"^calibration\.", r"^combiner\."]

    def __init__(
        self,
        vocab: Vocabulary,
        encoder: EncoderConfig,
        ranker: EncoderConfig | None = None,
        labels: dict[str, str] | None = None,
        infer_labels: bool = False,
        classes: list[str] | None = None,
        max_sentences: int = 8,
        pairs: int = 2,
        supervised: bool = True,
        temperature: float = 0.1,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        validate_positive(temperature=temperature, max_sentences=max_sentences)
        if pairs < 0:
            raise InputError(f"pairs must be at least 0; got {pairs}")
        directory = kwargs.get("serialization_dir") if encoder.archived else None
        config = checkpoints.load_config(bundle.resolve_source(encoder.name, directory))
        class_indices = relations.find_class_indices(classes, config)
        data_labels = vocab.get_token_to_index_vocabulary(LABEL_NAMESPACE)
        if infer_labels and not labels:
            labels = relations.infer_labels(data_labels)
            if labels is None or class_indices is None or _has_linear_head(encoder):
                vocab.add_token_to_namespace("linear", _HEAD_NAMESPACE)

        # For each label, the indices of the relations whose probabilities it sums.
        self._label_relations: list[list[int]] = []
        if _HEAD_NAMESPACE in vocab.get_namespaces():
            super().__init__(vocab, encoder, dropout, **kwargs)
        elif class_indices is None:
            raise InputError(
                f"{encoder.name} has the classes {classes or relations.get_class_names(config)}. "
                "If it is an NLI checkpoint, list them in `model.classes`, in logit order, as "
                f"{', '.join(RELATIONS)}"
            )
        else:
            relation_labels = relations.resolve_labels(labels or {}, data_labels)
            vocab.add_tokens_to_namespace(relation_labels, LABEL_NAMESPACE)
            SelectionModel.__init__(self, vocab, **kwargs)
            self.encoder = encoder.build_encoder(self.serialization_dir, with_head=True)
            self._class_indices = class_indices
            self._label_relations = [
                [index for index, name in enumerate(relation_labels) if name == label]
                for label in self.labels
            ]
            self.combiner = scoring.Combiner(self.support_weights)
            encoder.restore_weights(self.combiner, "combiner")
        self.max_sentences, self.pairs = max_sentences, pairs
        self.supervised, self.temperature = supervised, temperature
        # The dataset reader's `max_length` applies, through each row's layout.
        self._tokenizer = encoder.build_tokenizer(self.serialization_dir, sys.maxsize)
        self.ranker = Ranker(ranker, self.serialization_dir)

    @overrides(check_signature=False)
    def forward(self, rows: list[Candidates], labels: Tensor | None = None) -> dict[str, Any]:
        is_repeated = labels is not None and (self.training or self._is_calibrating)
        searches = self._create_searches(rows, [None] * len(rows), is_repeated)
        if self.training and labels is not None:
            return self._compute_training_output(rows, searches, labels)
        self._run_searches(rows, searches)
        # Shape: (rows, labels)
        logits = torch.from_numpy(np.stack([search.label_log_probs for search in searches]))
        evidence = list(map(self._build_evidence, rows, searches, strict=True))
        decisions = self._decide(rows, logits, evidence)
        for index, (is_query_truncated, sentences) in enumerate(
            map(self._find_truncation, rows, searches, strict=True)
        ):
            decisions[index] = replace(
                decisions[index], truncated_query=is_query_truncated, truncated_sentences=sentences
            )
        if labels is None:
            return {"predictions": decisions}
        loss = nll_loss(logits.to(labels.device, torch.float32), labels, reduction="none")
        return self._scored(decisions, labels, loss)

    def _create_searches(
        self, rows: list[Candidates], source_names: Sequence[str | None], use_cache: bool = False
    ) -> list[RationaleSearch]:
        """Retrieve sentences for each of `rows`: from its item of `source_names`, if not None."""
        queries = [
            Query(row.example.query, row.example.document, source_name)
            for row, source_name in zip(rows, source_names, strict=True)
        ]
        retrieved = self.ranker.retrieve_sentences(queries, self.max_sentences, use_cache)
        if self._label_relations:  # Agreement looks up these parses one at a time.
            parse_claims(normalize_text(query.claim) for query in queries)
        return list(map(self._create_search, rows, retrieved, strict=True))

    def _create_search(self, row: Candidates, retrieved: Sequence[Retrieved]) -> RationaleSearch:
        """Pack the `retrieved` sentences. They usually fit one input, which takes one check."""
        search = self._pack_sentences(row, retrieved, lambda _: False)
        if self._is_truncated(row, search.premises[0]):
            return self._pack_sentences(row, retrieved, partial(self._is_truncated, row))
        return search

    def _pack_sentences(
        self,
        row: Candidates,
        retrieved: Sequence[Retrieved],
        is_truncated: Callable[[Rationale], bool],
    ) -> RationaleSearch:
        """Add context to the `retrieved` sentences, and pack them into the encoder's inputs."""
        structure = analyze_structure(row.example.document)
        passages: dict[int, Rationale] = {}
        salient_passages: list[Rationale] = []
        premises: list[Rationale] = []
        for index, coverage in retrieved:
            passage = structure.add_context([index], headings=True)
            if is_truncated(passage):
                passage = structure.add_context([index])
            members = set(passage).union(*passages.values())
            length = sum(len(row.sentences.get(member, ())) for member in members)
            if len(passages) >= _MIN_SENTENCES and length > _MAX_RETRIEVED_LENGTH:
                break
            if len(passages) < _SALIENT_COUNT or coverage >= _MIN_SALIENT_COVERAGE:
                salient_passages.append(passage)
            passages[index] = passage
            merged = merge_sets([passage, *premises[-1:]])
            if is_truncated(merged):
                premises.append(passage)
            else:
                premises[-1:] = [merged]
        claim_terms = get_terms(row.example.query)
        return RationaleSearch(
            structure, premises or [()], passages, salient_passages, self.pairs, claim_terms
        )

    @torch.no_grad()
    def _run_searches(self, rows: list[Candidates], searches: list[RationaleSearch]) -> None:
        """Run `searches` to completion, with one encoder call for each step of all of them."""
        steps = [search.generate_requests() for search in searches]
        while requests := [
            (row, search, sentences)
            for row, search, step in zip(rows, searches, steps, strict=True)
            for sentences in next(step, ())
        ]:
            outputs = self._classify_sentences([(row, sentences) for row, _, sentences in requests])
            arrays = (output.cpu().double().numpy() for output in outputs[:2])
            results = map(Classification, *arrays, outputs[2], strict=True)
            for (_, search, sentences), result in zip(requests, results, strict=True):
                search.classifications[sentences] = result

    def _classify_sentences(
        self, requests: Sequence[tuple[Candidates, Rationale]]
    ) -> tuple[Tensor, Tensor, list[bool]]:
        """Classify each row's claim from the given sentences alone.

        Return each field of `Classification`, with the requests as its first dimension.
        """
        premises = [_build_premise(row, sentences) for row, sentences in requests]
        outputs = self.encoder(
            [
                row.layout.build_pair(premise_ids, row.query)
                for (row, _), premise_ids in zip(requests, self._tokenizer(premises), strict=True)
            ]
        )
        if not self._label_relations:
            log_probs = self.classifier(self.dropout(outputs)).log_softmax(1)
            return (
                log_probs,
                log_probs.new_zeros(len(requests), len(RELATIONS)),
                [True] * len(requests),
            )
        agreements = [
            scoring.compute_agreement(
                normalize_text(row.example.query), premise, self.support_weights
            )
            for (row, _), premise in zip(requests, premises, strict=True)
        ]
        offsets, has_subject = zip(*agreements, strict=True)
        # Shape: (requests, classes + 1). The class index -1 selects the added column.
        outputs = torch.nn.functional.pad(outputs, (0, 1), value=scoring.MIN_LOGIT)
        # Shape: (requests, relations)
        relation_log_probs = self.combiner(
            outputs[:, self._class_indices], copy_to_device(torch.tensor(offsets), outputs.device)
        )
        log_probs = [relation_log_probs[:, group].logsumexp(1) for group in self._label_relations]
        return torch.stack(log_probs, 1), relation_log_probs.exp(), list(has_subject)

    def _compute_training_output(
        self, rows: list[Candidates], searches: list[RationaleSearch], labels: Tensor
    ) -> dict[str, Any]:
        """Compute the cross-entropy of each row's retrieved sentences, without a search.

        With `supervised`, the gold evidence is added to them. The best passage that has no gold
        sentence is then a neutral example, so that pruning cannot keep the verdict without any.
        """
        requests, negative_requests, negative_indices = [], [], []
        for index, (row, search) in enumerate(zip(rows, searches, strict=True)):
            sentences = search.premises[0]
            if self.supervised and (evidence := row.example.evidence):
                closest = max(evidence, key=lambda gold: len({*gold} & {*sentences}) / len(gold))
                gold_passage = search.structure.add_context(closest)
                sentences = merge_sets([sentences, gold_passage])
                if self._is_truncated(row, sentences):
                    sentences = gold_passage
                negatives = filter(set().union(*evidence).isdisjoint, search.passages.values())
                for passage in islice(negatives, 1 if self._label_relations else 0):
                    negative_requests.append((row, passage))
                    negative_indices.append(index)
            requests.append((row, sentences))
        log_probs, relation_probs, _ = self._classify_sentences(requests + negative_requests)
        # Shape: (rows,)
        loss = nll_loss(log_probs[: len(rows)], labels, reduction="none")
        if negative_indices:
            negative_loss = -relation_probs[len(rows) :, NEUTRAL].log()
            indices = copy_to_device(negative_indices, loss.device)
            loss = loss.index_add(0, indices, negative_loss, alpha=_NEGATIVE_LOSS_WEIGHT)
        return self._build_training_output(rows, log_probs[: len(rows)].argmax(1), labels, loss)

    def _build_evidence(self, row: Candidates, search: RationaleSearch) -> Evidence:
        """Weight each classified set by its probability of the label, less its surplus size."""
        label_index = search.label_log_probs.argmax()
        scores = {
            sentences: np.exp(result.label_log_probs[label_index])
            - 1
            - max(len(sentences) - len(search.rationale), 0) / self.max_sentences
            for sentences, result in search.classifications.items()
        }
        # The other scores are at most 0, so the selected rationale has the largest weight.
        scores[search.rationale] = 2 * self.temperature
        weights = row.weights([*scores], torch.tensor([*scores.values()]) / self.temperature)
        return Evidence(search.rationale, weights)

    def _is_truncated(self, row: Candidates, sentences: Rationale) -> bool:
        [premise_ids] = self._tokenizer([_build_premise(row, sentences)])
        return len(premise_ids) + len(row.query) > row.layout.pair_budget

    def _find_truncation(self, row: Candidates, search: RationaleSearch) -> Truncation:
        """Return the truncation of any input that the verdict or the search depended on."""
        is_query_truncated = False
        truncated_sentences: set[int] = set()
        inputs = [*search.premises, search.rationale]
        premises = [_build_premise(row, sentences) for sentences in inputs]
        for sentences, premise_ids in zip(inputs, self._tokenizer(premises), strict=True):
            lengths = row.layout.truncate_lengths(len(premise_ids), len(row.query))
            is_query_truncated |= lengths[1] < len(row.query)
            if lengths[0] < len(premise_ids):
                tokenized = [index for index in sentences if index in row.sentences]
                truncated_sentences.update(row.get_joint_truncation(tokenized)[1] or sentences[-1:])
        return is_query_truncated, sorted(truncated_sentences)

    @overrides
    def _lacks_evidence(
        self, row: Candidates, rationale: Rationale | None, label_index: int
    ) -> bool:
        # A paraphrase or a translation can entail a claim and share no term with it.
        is_entailed = self._label_relations and ENTAILMENT in self._label_relations[label_index]
        if is_entailed and rationale:
            return False
        return super()._lacks_evidence(row, rationale, label_index)


def _build_premise(row: Candidates, sentences: Rationale) -> str:
    return normalize_text(build_premise(analyze_structure(row.example.document), sentences))


def _has_linear_head(encoder: EncoderConfig) -> bool:
    return encoder.starts_from_archive and bool(archives.read_weights(encoder.name, "classifier"))
