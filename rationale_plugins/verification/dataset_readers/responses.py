"""Reads generated responses, and splits them into claims."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from allennlp.data import DatasetReader, Instance
from allennlp.data.fields import MetadataField
from overrides import overrides

from rationale_plugins.base.instance_order import OrderedInstance
from rationale_plugins.base.predictor import Retriever
from rationale_plugins.common.errors import add_error_context
from rationale_plugins.formats.columns import RESPONSE_ALIASES, Columns
from rationale_plugins.formats.example import Example
from rationale_plugins.formats.responses import Response, read_responses
from rationale_plugins.selection.dataset_readers.sentence_candidates import (
    SentenceCandidatesReader,
)
from rationale_plugins.selection.modules.candidates import Candidates
from rationale_plugins.verification.metrics import validate_gold_label
from rationale_plugins.verification.response_claims import Claim, extract_claims


@dataclass(frozen=True)
class SplitResponse:
    """A `response`, its `claims`, and its `passages`, tokenized once for all the claims."""

    response: Response
    claims: list[Claim]
    passages: Candidates
    # Whether the passages are from a directory, so that a cited number refers to none of them.
    is_retrieved: bool = False


@DatasetReader.register("responses")
class ResponsesReader(SentenceCandidatesReader):
    """Reads `{question?, response, documents}` rows.

    # Parameters

    model_name : The encoder whose tokenizer is used.
    columns : The column name for each role that does not use a default name.
    """

    def __init__(
        self, model_name: str, columns: dict[str, str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(model_name, **kwargs)
        self.columns = Columns(RESPONSE_ALIASES, columns or {})

    @overrides
    def _read(self, file_path: Any) -> Iterable[Instance]:
        responses = self._read_records(file_path, read_responses)
        for index, response in self.shard_iterable(enumerate(responses)):
            with add_error_context(response.origin):
                label_field = MetadataField(validate_gold_label(response.label))
            fields = self.text_to_instance(response).fields | {"labels": label_field}
            yield OrderedInstance(fields, index)

    @overrides(check_signature=False)
    def text_to_instance(  # type: ignore[override]
        self, response: Response, documents: Retriever | None = None
    ) -> Instance:
        """Build an unlabeled instance. With `documents`, each claim retrieves its passages."""
        source_names = {source.name for source in response.document.sources}
        claims = extract_claims(response.text, response.question, source_names)
        if documents:
            document = documents.retrieve_document([claim.statement for claim in claims])
            response = replace(response, document=document)
            source_names = {source.name for source in document.sources}
            claims = extract_claims(response.text, response.question, source_names)
        passages = self.build_candidates(
            Example(response.id, "", response.document, origin=response.origin)
        )
        split_response = SplitResponse(response, claims, passages, documents is not None)
        return Instance({"rows": MetadataField(split_response)})
