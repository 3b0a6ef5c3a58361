"""A dataset reader for allennlp-models' `srl_bert`, for PropBank as JSONL."""

from collections.abc import Iterable
from typing import Any

from allennlp.data import DatasetReader, Instance, Token, Vocabulary
from allennlp.data.fields import SequenceLabelField
from allennlp_models.structured_prediction.dataset_readers.srl import SrlReader
from overrides import overrides

from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import checkpoints
from rationale_plugins.formats.data_directory import expand_path
from rationale_plugins.formats.propbank import read_sentences


@DatasetReader.register("propbank")
class PropBankReader(SrlReader):
    """Yields one instance per predicate, tokenized for the checkpoint `bert_model_name`.

    `verbs_only` skips nominal and adjectival predicates. The other parameters are `SrlReader`'s.
    """

    def __init__(self, bert_model_name: str, verbs_only: bool = True, **kwargs: Any) -> None:
        config = checkpoints.load_config(bert_model_name)
        checkpoints.load_tokenizer(bert_model_name, config)  # Refuses a missing vocabulary.
        super().__init__(bert_model_name=expand_path(bert_model_name), **kwargs)
        # The upstream reader lowercases only if the encoder's name contains "uncased".
        self.lowercase_input = self.bert_tokenizer.do_lower_case
        self._verbs_only = verbs_only
        self._max_length = config.max_position_embeddings

    @overrides(check_signature=False)
    def _read(self, file_path: Any) -> Iterable[Instance]:
        for sentence in read_sentences(str(file_path)):
            tokens = [Token(word) for word in sentence.words]
            for predicate in sentence.predicates:
                if predicate.is_verb or not self._verbs_only:
                    # Only the head word is marked, since a predictor has no other information.
                    verb_indicator = [int(index == predicate.word) for index in range(len(tokens))]
                    instance = self.text_to_instance(tokens, verb_indicator, predicate.tags)
                    if (length := len(instance["tokens"])) > self._max_length:
                        raise InputError(
                            f"{sentence.origin}: the sentence has {length} wordpieces, and the "
                            f"encoder's limit is {self._max_length}; split the sentence"
                        )
                    tags = _TagsField(instance["tags"].labels, instance["tokens"])
                    instance.add_field("tags", tags)
                    yield instance


class _TagsField(SequenceLabelField):
    """Indexes an out-of-vocabulary tag as "O". Span F1 still counts it as a false negative."""

    @overrides
    def index(self, vocab: Vocabulary) -> None:
        label_ids = vocab.get_token_to_index_vocabulary("labels")
        self._indexed_labels = [label_ids.get(label, label_ids["O"]) for label in self.labels]
