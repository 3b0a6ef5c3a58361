"""The dataset readers for SQuAD, MRQA and plain question files."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any

from allennlp.common import Tqdm
from allennlp.data import DatasetReader, Instance
from allennlp.data.fields import FlagField, MetadataField
from overrides import overrides

from rationale_plugins.alignment.modules.distractors import add_distractors
from rationale_plugins.alignment.modules.passages import MAX_PASSAGE_CHARACTERS, select_passages
from rationale_plugins.base.instance_order import OrderedInstance
from rationale_plugins.common.errors import InputError
from rationale_plugins.formats import adversarial
from rationale_plugins.formats.columns import QUESTION_ALIASES, Columns
from rationale_plugins.formats.questions import MAX_CHARACTERS, Question, read_questions
from rationale_plugins.formats.triggers import Triggers
from rationale_plugins.graphs.pipeline import GraphPipeline

MAX_NODES = {"question": 100, "context": 8000}


@DatasetReader.register("questions")
class QuestionsReader(DatasetReader):
    """Reads questions. A model's `forward` receives them as `rows`, a list of `Question`.

    # Parameters

    triggers : The path of a JSON list of adversarial triggers to append to the contexts.
    trigger_model : The `model` value of the triggers to use.
    move_distractors : Where to move the distractor of each addSent variant, from 0 (the start of
        the context) to 1 (the end). If it is set, the originals are skipped.
    columns : The column name for each role that does not use a default name.
    max_context_characters : A longer context is reduced to the passages that rank highest for
        the question, up to this total length.
    """

    def __init__(
        self,
        triggers: str | None = None,
        trigger_model: str = "ensemble",
        move_distractors: float | None = None,
        columns: dict[str, str] | None = None,
        max_context_characters: int = 20_000,
        **kwargs: Any,
    ) -> None:
        if not MAX_PASSAGE_CHARACTERS <= max_context_characters <= MAX_CHARACTERS // 2:
            raise InputError(
                f"max_context_characters must be from {MAX_PASSAGE_CHARACTERS:,} to "
                f"{MAX_CHARACTERS // 2:,}; got {max_context_characters}"
            )
        super().__init__(
            manual_distributed_sharding=True, manual_multiprocess_sharding=True, **kwargs
        )
        self.columns = Columns(QUESTION_ALIASES, columns or {})
        self._triggers = Triggers(triggers, trigger_model) if triggers else None
        self._move_distractors = move_distractors
        self.max_context_characters = max_context_characters
        self._select_passages = partial(select_passages, max_characters=max_context_characters)

    def build_instances(self, questions: Iterable[Question]) -> Iterator[Instance]:
        """Build an instance for each of `questions`, for prediction. They are not scored."""
        questions = map(self._select_passages, self._apply_attacks(questions))
        model_inputs = self._build_model_inputs(questions)
        return (Instance({"rows": MetadataField(model_input)}) for model_input in model_inputs)

    @overrides(check_signature=False)
    def text_to_instance(self, question: str, context: str) -> Instance:
        return next(self.build_instances([Question(None, question, context)]))

    @overrides
    def _read(self, file_path: Any) -> Iterable[Instance]:
        if file_path is None:  # A run with zero epochs has no training data.
            return
        if isinstance(file_path, dict):
            questions = self._read_augmented(**file_path)
        else:
            questions = self._read_labeled(str(file_path))
        shard = dict(self.shard_iterable(enumerate(self._apply_attacks(questions))))
        excerpts = map(self._select_passages, shard.values())
        model_inputs = Tqdm.tqdm(
            self._build_model_inputs(excerpts), "reading", len(shard), smoothing=0, delay=1
        )
        for index, model_input in zip(shard, model_inputs, strict=True):
            yield OrderedInstance(
                {"rows": MetadataField(model_input), "scored": FlagField(True)}, index
            )

    def _read_labeled(self, source: str) -> list[Question]:
        """Read all of `source` at once, so that an invalid row fails before annotation starts."""
        if not (questions := list(read_questions(source, self.columns))):
            raise InputError(f"{source} holds no rows")
        for question in questions:
            if not (question.answers or question.unanswerable):
                raise InputError(
                    f"{question.location}: the row has no 'answers'; training and evaluation "
                    "require them. An empty list marks a question as unanswerable"
                )
        return questions

    def _read_augmented(
        self, file: str = "", without: str | None = None, distractors: float = 0, **unknown: Any
    ) -> list[Question]:
        """Read `file`, exclude the contexts in `without`, and add distractors at that rate.

        These are keys of a data path rather than reader parameters, so test sets are unaffected.
        """
        if unknown or not file or not 0 <= distractors <= 1:
            actual = {"file": file, "distractors": distractors, **unknown}
            raise InputError(
                "a data path object must have `file`, and may have `without` and `distractors` "
                f"(0 to 1); got {actual}"
            )
        excluded = {question.context for question in read_questions(without)} if without else set()
        questions = [
            question for question in self._read_labeled(file) if question.context not in excluded
        ]
        if not questions:
            raise InputError(f"every context of {file} is also in {without}")
        if not distractors:
            return questions
        return list(
            add_distractors(list(self._graphs.iter_question_graphs(questions)), distractors)
        )

    def _apply_attacks(self, questions: Iterable[Question]) -> Iterable[Question]:
        if self._move_distractors is not None:
            questions = adversarial.move_distractors(list(questions), self._move_distractors)
        return map(self._triggers.append_trigger, questions) if self._triggers else questions

    @cached_property
    def _graphs(self) -> GraphPipeline:
        return GraphPipeline()

    def _build_model_inputs(self, questions: Iterable[Question]) -> Iterable[Any]:
        return questions


@DatasetReader.register("question_graphs")
class QuestionGraphsReader(QuestionsReader):
    """Reads questions as `QuestionGraphs`, which the pipeline `graphs` builds and caches.

    The other parameters are those of `QuestionsReader`.
    """

    def __init__(self, graphs: GraphPipeline | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if graphs is not None:
            self._graphs = graphs

    def bundle_annotators(self, serialization_dir: str) -> None:
        """Copy the annotator archives into `serialization_dir`. The trainer calls this."""
        self._graphs.save_bundle(serialization_dir)

    @overrides
    def _build_model_inputs(self, questions: Iterable[Question]) -> Iterable[Any]:
        for pair in self._graphs.iter_question_graphs(questions):
            for name, limit in MAX_NODES.items():
                if (node_count := len(getattr(pair, name).nodes)) > limit:
                    raise InputError(
                        f"{pair.location}: the {name} has {node_count:,} nodes; "
                        f"the limit is {limit:,}"
                    )
            yield pair
