"""Checks each claim of a generated response, its parts and its citations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from scipy.special import logit

from rationale_plugins.base.encoder_config import EncoderConfig
from rationale_plugins.base.model import LOSS_WEIGHT_KEY
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.predictions import (
    ClaimLabel,
    JsonObject,
    ResponsePrediction,
    SourceSpan,
)
from rationale_plugins.selection.dataset_readers.sentence_candidates import normalize_text
from rationale_plugins.verification.claim_parts import ClaimPart, split_claim
from rationale_plugins.verification.dataset_readers.responses import SplitResponse
from rationale_plugins.verification.metrics import SUPPORTS, ResponseMetrics, find_correct_labels
from rationale_plugins.verification.models.nli_selector import NliSelector
from rationale_plugins.verification.modules import response_verdicts, scoring
from rationale_plugins.verification.modules.response_verdicts import ClaimCheck, StatementVerdict
from rationale_plugins.verification.response_claims import Claim


class _Request(NamedTuple):
    # The index of the response in the batch.
    row_index: int
    statement: str
    # The only source to retrieve from, or None for all.
    source: str | None = None


class ResponseDecision(NamedTuple):
    """A `prediction`, and the input columns that are copied to its row."""

    prediction: ResponsePrediction
    extra_columns: JsonObject

    def to_json(self) -> JsonObject:
        """Serialize the decision as `allennlp predict` writes it."""
        return self.prediction.to_json(self.extra_columns)


@Model.register("response_checker")
class ResponseChecker(NliSelector):
    """Runs `nli_selector`, with the same parameters, on each claim of a response."""

    default_predictor = "responses"
    support_weights = scoring.RESPONSE_WEIGHTS

    def __init__(self, vocab: Vocabulary, encoder: EncoderConfig, **kwargs: Any) -> None:
        super().__init__(vocab, encoder, **kwargs)
        if not self._label_relations or sorted(self.labels) != sorted(response_verdicts.LABELS):
            raise InputError(f"the labels must be {response_verdicts.LABELS}; got {self.labels}")
        self._metrics = ResponseMetrics()

    @overrides(check_signature=False)
    def forward(  # type: ignore[override]
        self, rows: list[SplitResponse], labels: list[str] | None = None
    ) -> dict[str, Any]:
        if self.training:
            raise InputError(
                "response_checker cannot be trained. Train my_data/claims, and give its archive as "
                "settings.encoder"
            )
        checks = self._check_claims(rows)
        verdicts = list(map(response_verdicts.aggregate_checks, checks))
        features = logit([[verdict.confidence] for verdict in verdicts]).tolist()
        decisions = [
            _build_decision(row, row_checks, verdict.label, *calibrated)
            for row, row_checks, verdict, calibrated in zip(
                rows, checks, verdicts, self._compute_confidences(features), strict=True
            )
        ]
        if labels is None:
            return {"predictions": decisions}
        losses = []
        for index, (prediction, _) in enumerate(decisions):
            is_correct = verdicts[index].label in find_correct_labels(labels[index])
            self._metrics.add_claims(prediction)
            self._metrics.add_gold(prediction, labels[index], rows[index].response.spans)
            self._add_calibration_example(features[index], is_correct)
            confidence = verdicts[index].confidence
            losses.append(-np.log(confidence if is_correct else 1 - confidence))
        return {
            "predictions": decisions,
            "loss": torch.tensor(np.mean(losses)),
            LOSS_WEIGHT_KEY: torch.tensor(len(rows)),
        }

    def _check_claims(self, rows: list[SplitResponse]) -> list[list[ClaimCheck]]:
        """Check every claim, and then the parts of the unsupported ones and all citations."""
        claims = [(index, claim) for index, row in enumerate(rows) for claim in row.claims]
        verdicts = self._check_statements(
            rows, [_Request(index, claim.statement) for index, claim in claims]
        )
        plans = [
            _plan_requests(rows[index], index, claim, verdicts[_Request(index, claim.statement)])
            for index, claim in claims
        ]
        pending = [
            request
            for parts, citations in plans
            for request in (*parts.values(), *citations.values())
            if request and request not in verdicts
        ]
        verdicts |= self._check_statements(rows, pending)
        checks: list[list[ClaimCheck]] = [[] for _ in rows]
        for (index, claim), (parts, citations) in zip(claims, plans, strict=True):
            check = ClaimCheck(
                claim,
                verdicts[_Request(index, claim.statement)],
                {part: verdicts[request] for part, request in parts.items()},
                {name: verdicts[item] if item else None for name, item in citations.items()},
            )
            checks[index].append(check)
        return checks

    def _check_statements(
        self, rows: list[SplitResponse], requests: Sequence[_Request]
    ) -> dict[_Request, StatementVerdict]:
        """Run the claim checker's search for each distinct item of `requests`."""
        if not (requests := list(dict.fromkeys(requests))):
            return {}
        query_ids = self._tokenizer([normalize_text(request.statement) for request in requests])
        candidates = []
        for request, ids in zip(requests, query_ids, strict=True):
            passages = rows[request.row_index].passages
            example = replace(passages.example, query=request.statement)
            candidates.append(replace(passages, example=example, query=ids))
        searches = self._create_searches(candidates, [request.source for request in requests])
        self._run_searches(candidates, searches)
        return {
            request: response_verdicts.build_verdict(
                dict(zip(self.labels, np.exp(search.label_log_probs), strict=True)),
                search.rationale,
                any(self._find_truncation(row, search)),
            )
            for request, row, search in zip(requests, candidates, searches, strict=True)
        }


def _plan_requests(
    row: SplitResponse, row_index: int, claim: Claim, verdict: StatementVerdict
) -> tuple[dict[ClaimPart, _Request], dict[str, _Request | None]]:
    """Return the requests for the parts and the cited sources of `claim`, given its `verdict`."""
    parts = split_claim(claim.statement) if verdict.label != SUPPORTS else ()
    used_sources = response_verdicts.get_source_names(row.response.document, verdict.rationale)
    citations: dict[str, _Request | None] = {}
    for name, source in _resolve_citations(row, claim).items():
        # A verdict that was computed from the cited source alone is also the citation's.
        request = _Request(row_index, claim.statement, None if used_sources == {source} else source)
        citations[source or name] = request if source else None
    return {part: _Request(row_index, part.text) for part in parts}, citations


def _resolve_citations(row: SplitResponse, claim: Claim) -> dict[str, str | None]:
    """Return the source that each citation of `claim` refers to, or None if there is none."""
    document = row.response.document
    titles = {document.get_source(index) for index in document.titles}
    names = [source.name for source in document.sources if source not in titles]
    sources = {name: name for name in names}
    if row.is_retrieved:
        return {name: name for name in claim.citations if name in sources}
    sources = {str(number): name for number, name in enumerate(names, 1)} | sources
    return {name: sources.get(name) for name in claim.citations}


def _build_decision(
    row: SplitResponse,
    checks: list[ClaimCheck],
    label: ClaimLabel,
    confidence: float,
    abstained: bool,
) -> ResponseDecision:
    response = row.response
    claims = [check.build_prediction(response) for check in checks]
    supported_count = sum(claim.label == SUPPORTS for claim in claims)
    prediction = ResponsePrediction(
        id=response.id,
        label=None if abstained else label,
        confidence=confidence,
        abstained=abstained,
        supported_fraction=supported_count / len(claims) if claims else None,
        claims=claims,
        truncated=any(claim.truncated for claim in claims),
        question=response.question,
        response=response.text,
        document=response.document.text,
        sources=[SourceSpan(**source._asdict()) for source in response.document.sources],
        best_guess=label if abstained else None,
        gold_label=response.label,
        gold_spans=None if response.spans is None else list(map(list, response.spans)),
    )
    return ResponseDecision(prediction, dict(response.extra))
