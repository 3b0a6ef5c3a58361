"""The base class of this package's predictors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

from allennlp.common.util import JsonDict
from allennlp.data import Instance
from allennlp.predictors import Predictor
from overrides import overrides

from rationale_plugins.base.prefetch import pipeline_batches, prefetch_batches
from rationale_plugins.common.errors import InputError, split_into_batches
from rationale_plugins.common.json_output import dump_json
from rationale_plugins.common.readers import has_custom_read
from rationale_plugins.formats.columns import TEXT_ROLES, Columns
from rationale_plugins.formats.documents import Document

BATCH_SIZE = 128
# Limits on a batch's mean number of candidates per instance: as encoded, and in the outputs, which
# are padded to the largest instance.
_MAX_MEAN_CANDIDATES = 25
_MAX_MEAN_PADDED_CANDIDATES = 500


class Retriever(Protocol):
    """The part of `retrieval.index.DocumentIndex` that a predictor uses."""

    def retrieve_document(
        self, query: str | Sequence[str], max_characters: int = ...
    ) -> Document: ...


class StreamingPredictor(Predictor):
    """A predictor that reads whole files lazily and predicts in batches of bounded size."""

    # Roles that `--column` named for the current input, which must therefore contain them.
    required_roles: Iterable[str] = ()
    documents: Retriever | None = None

    def set_documents(self, documents: Retriever) -> None:
        """Retrieve each input's text from `documents`, and stop reading it from the input."""
        self._require_builtin_reader("a directory of documents")
        self.documents = documents
        self.__dict__.pop("_columns", None)

    def read_instances(self, source: str, use_dataset_reader: bool = False) -> Iterator[Instance]:
        """Yield an instance for each example in `source`, a file in any built-in format.

        With `use_dataset_reader`, a user-defined reader's `read` parses the file instead.
        """
        is_custom_reader = has_custom_read(type(self._dataset_reader))
        if is_custom_reader and use_dataset_reader:
            if self.documents:
                raise InputError("--use-dataset-reader cannot be combined with --documents")
            yield from self._dataset_reader.read(source)
            return
        try:
            yield from self._read_builtin_format(source)
        except InputError as error:
            if not is_custom_reader:
                raise
            raise InputError(
                f"{error}. To read the file with {type(self._dataset_reader).__name__}, add "
                "--use-dataset-reader (in Python, use_dataset_reader=True)"
            ) from None

    def count_examples(self, source: str) -> int:
        """Return the number of examples in `source`, a built-in format, without tokenizing them."""
        raise NotImplementedError

    def parse_instances(self, json_dicts: Iterable[JsonDict]) -> Iterator[Instance]:
        """Yield an instance for each of `json_dicts`, which have the fields of a JSONL line."""
        raise NotImplementedError

    def stream_predictions(
        self, instances: Iterable[Instance], batch_size: int = BATCH_SIZE, prefetch: bool = False
    ) -> Iterator[Any]:
        """Yield the model's prediction for each of `instances`, in order, up to any `InputError`.

        A GPU reads one batch ahead. With `prefetch`, it may do so on another thread, so
        `instances` must not depend on the calling thread.
        """
        # The candidate counts of the current batch, followed by that of the next instance.
        candidate_counts: list[int] = []

        def is_full(batch: list[Instance], instance: Instance) -> bool:
            del candidate_counts[: len(candidate_counts) - len(batch)]
            candidate_counts.append(self._count_candidates(instance))
            return (
                len(batch) == batch_size
                or sum(candidate_counts) > _MAX_MEAN_CANDIDATES * batch_size
                or len(batch) * max(candidate_counts) > _MAX_MEAN_PADDED_CANDIDATES * batch_size
            )

        batches = split_into_batches(map(self._prepare_instance, instances), is_full)
        # A subclass that overrides only `forward` must not use its parent's `start_prediction`.
        if self.cuda_device >= 0 and "start_prediction" in vars(type(self._model)):
            examples = ([instance["rows"].metadata for instance in batch] for batch in batches)
            yield from pipeline_batches(examples, self._model.start_prediction)
            return
        for batch in prefetch_batches(batches) if prefetch and self.cuda_device >= 0 else batches:
            outputs: Any = self._model.forward_on_instances(batch)
            yield from (output["predictions"] for output in outputs)

    @overrides
    def predict_instance(self, instance: Instance) -> JsonDict:
        return self.predict_batch_instance([instance])[0]

    @overrides
    def predict_batch_instance(self, instances: list[Instance]) -> list[JsonDict]:
        predictions = self.stream_predictions(instances, len(instances))
        return [prediction.to_json() for prediction in predictions]

    @overrides
    def dump_line(self, outputs: JsonDict) -> str:
        return dump_json(outputs) + "\n"

    @overrides
    def _json_to_instance(self, json_dict: JsonDict) -> Instance:
        return next(self.parse_instances([json_dict]))

    @overrides
    def _batch_json_to_instances(self, json_dicts: list[JsonDict]) -> list[Instance]:
        return list(self.parse_instances(json_dicts))

    @cached_property
    def _columns(self) -> Columns:
        """The reader's columns, with all but the texts and `required_roles` made optional."""
        self._require_builtin_reader("reading the built-in formats")
        columns = self._dataset_reader.columns
        optional = columns.default_aliases.keys() - {*TEXT_ROLES, *self.required_roles}
        return replace(columns, optional=optional, uses_retrieval=self.documents is not None)

    def _require_builtin_reader(self, feature: str) -> None:
        if not isinstance(getattr(self._dataset_reader, "columns", None), Columns):
            raise InputError(
                f"{feature} requires a subclass of a built-in dataset reader; "
                f"got {type(self._dataset_reader).__name__}"
            )

    def _read_builtin_format(self, source: str) -> Iterator[Instance]:
        raise NotImplementedError

    def _count_candidates(self, instance: Instance) -> int:
        return 1

    def _prepare_instance(self, instance: Instance) -> Instance:
        # Prediction does not use the gold label, so one outside the vocabulary must not fail.
        unlabelled_instance = Instance({"rows": instance["rows"]})
        unlabelled_instance.index_fields(self._model.vocab)
        return unlabelled_instance


def serialize_predictions(predictions: Iterable[Any]) -> Iterator[JsonDict]:
    """Yield each of `predictions` as a JSON object. A missing `id` is its position, from 1."""
    for position, prediction in enumerate(predictions, 1):
        output = prediction.to_json()
        yield output | {"id": position} if output["id"] is None else output
