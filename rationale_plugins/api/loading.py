"""The Python API: the predictors that `allennlp predict` uses, with typed results."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from allennlp.predictors import Predictor

from rationale_plugins.alignment.predictor import AnswersPredictor
from rationale_plugins.api.presets import load_archive
from rationale_plugins.api.results import Answer, CheckedResponse, Verdict
from rationale_plugins.base.predictor import BATCH_SIZE, StreamingPredictor, serialize_predictions
from rationale_plugins.common.allocator import raise_malloc_thresholds
from rationale_plugins.common.devices import resolve_cuda_device
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.user_errors import is_user_error
from rationale_plugins.retrieval.index import DocumentIndex
from rationale_plugins.selection.predictor import SentenceRationalesPredictor
from rationale_plugins.verification.predictor import ResponsesPredictor

logger = logging.getLogger(__name__)

type Text = str | Sequence[str] | Mapping[str, str]


@dataclass
class _LoadedModel[ResultType: (Verdict, Answer, CheckedResponse)]:
    predictor: StreamingPredictor

    @property
    def documents(self) -> DocumentIndex | None:
        """The index that the model searches, if it was loaded with `documents`."""
        documents = self.predictor.documents
        return documents if isinstance(documents, DocumentIndex) else None

    def stream(
        self,
        rows: Iterable[Mapping[str, Any]] | str | os.PathLike,
        batch_size: int = BATCH_SIZE,
        use_dataset_reader: bool = False,
    ) -> Iterator[ResultType]:
        """Yield a result for each of `rows`, lazily and in order, `batch_size` at a time.

        `rows` is a file, or mappings with the fields of a JSONL line. With `use_dataset_reader`,
        the archive's user-defined dataset reader parses the file.
        """
        if isinstance(rows, str | os.PathLike):
            instances = self.predictor.read_instances(os.fspath(rows), use_dataset_reader)
        else:
            instances = self.predictor.parse_instances(map(_convert_container, rows))
        is_file = isinstance(rows, str | os.PathLike)
        predictions = self.predictor.stream_predictions(instances, batch_size, prefetch=is_file)
        yield from map(self._build_result, serialize_predictions(predictions))

    def _build_result(self, output: dict[str, Any]) -> ResultType:
        raise NotImplementedError

    def _build_text_field(self, role: str, text: Any) -> dict[str, Any]:
        """Return the field `role` of a row, or no field if the model retrieves its text."""
        if not self.predictor.documents:
            return {role: _convert_container(text)}
        if text is not None:
            raise InputError(f"a model that was loaded with `documents` takes no {role}")
        return {}


class Selector(_LoadedModel[Verdict]):
    """A model that predicts a label and the sentences that the label was computed from."""

    def __call__(self, query: Text | None = None, document: Text | None = None) -> Verdict:
        """Classify `query` against `document`: a text, a list of sentences, or texts by name.

        A model that needs no query, such as one for reviews, takes the document alone. One that was
        loaded with `documents` takes the query alone.
        """
        if document is None and not self.predictor.documents:
            query, document = None, query
        query_field = {} if query is None else {"query": query}
        return next(self.stream([query_field | self._build_text_field("document", document)]))

    def _build_result(self, output: dict[str, Any]) -> Verdict:
        return Verdict.from_json(output)


class Answerer(_LoadedModel[Answer]):
    """A model that extracts the answer to a question from a context."""

    def __call__(
        self,
        question: str,
        context: str | Mapping[str, str] | None = None,
        explain: str | None = None,
    ) -> Answer:
        """Answer `question` from `context`: a text, or texts by name.

        `explain` is another answer in `context` to align. A model that was loaded with
        `documents` takes the question alone.
        """
        fields = self._build_text_field("context", context)
        fields |= self._build_text_field("explain", explain)
        return next(self.stream([{"question": question, **fields}]))

    def _build_result(self, output: dict[str, Any]) -> Answer:
        return Answer.from_json(output)


class Checker(_LoadedModel[CheckedResponse]):
    """A model that checks each claim of a generated response against its passages."""

    def __call__(
        self,
        response: str,
        documents: Text | Sequence[Mapping[str, str]] | None = None,
        question: str = "",
    ) -> CheckedResponse:
        """Check `response`, the answer to `question`, against `documents`.

        `documents` is a list of passages (texts, or `{title?, text}`), or texts by name. A model
        that was loaded with a directory of documents takes none.
        """
        fields = self._build_text_field("document", documents)
        return next(self.stream([{"question": question, "response": response, **fields}]))

    def _build_result(self, output: dict[str, Any]) -> CheckedResponse:
        return CheckedResponse.from_json(output)


def load(
    source: str | os.PathLike,
    min_precision: float | None = None,
    cuda_device: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    documents: str | os.PathLike[str] | DocumentIndex | None = None,
) -> Selector | Answerer | Checker:
    """Load a model for prediction.

    # Parameters

    source : a preset (`claims`, `responses` or `questions`), an archive, a run directory, or the
        name or path of a Hugging Face checkpoint for NLI or extractive question answering.
    min_precision : abstain where needed for this fraction of the predictions to be correct.
    cuda_device : the GPU index, or -1 for the CPU. The default is the GPU if there is one.
    overrides : config overrides, as for `-o` on the command line.
    documents : a directory, or its index, from which to retrieve the text for each input.
    """
    raise_malloc_thresholds()
    source, overrides = os.fspath(source), dict(overrides or {})
    cuda_device = resolve_cuda_device(cuda_device)
    if min_precision is not None:
        overrides["model.min_precision"] = min_precision
    if not isinstance(documents, DocumentIndex | None):
        documents = DocumentIndex(documents)
        for problem in documents.summary.format_problems():
            logger.warning("%s: %s", documents.summary.directory, problem)
    with _convert_override_errors(overrides):
        predictor = Predictor.from_archive(load_archive(source, cuda_device, overrides))
    if documents and isinstance(predictor, StreamingPredictor):
        predictor.set_documents(documents)
    if isinstance(predictor, AnswersPredictor):
        return Answerer(predictor)
    if isinstance(predictor, ResponsesPredictor):
        return Checker(predictor)
    if isinstance(predictor, SentenceRationalesPredictor):
        return Selector(predictor)
    raise InputError(f"{source} is neither a sentence selection nor a question answering model")


@contextmanager
def _convert_override_errors(overrides: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except InputError, OSError:
        raise
    except Exception as error:
        if not (overrides and is_user_error(error)):
            raise
        raise InputError(f"the overrides {overrides} are invalid for this model: {error}") from None


def _convert_container(value: Any) -> Any:
    """Convert any mapping or sequence to the `dict` or `list` that JSON parsing would produce."""
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
