"""User-defined dataset readers for a text format with one `label|query|document` per line."""

from pathlib import Path

from allennlp.data import DatasetReader

from rationale_plugins.formats.selection import parse_example
from rationale_plugins.formats.slices import read_slice
from rationale_plugins.selection.dataset_readers.fields import GoldLabelField
from rationale_plugins.selection.dataset_readers.sentence_candidates import SentenceCandidatesReader

LINES = [f"{label}|Is it red?|It is red {index}. It is old." for index, label in enumerate("abab")]


def read_examples(path):
    for line in Path(path).read_text().splitlines():
        fields = dict(zip(("label", "query", "document"), line.split("|"), strict=True))
        yield parse_example(fields, path)


@DatasetReader.register("test_subclass")
class SubclassReader(SentenceCandidatesReader):
    def _read(self, file_path):
        examples = read_slice(file_path, read_examples, lambda example: example.document.text)
        for example in self.shard_iterable(examples):
            instance = self.text_to_instance(example)
            instance.add_field("labels", GoldLabelField(example))
            yield instance


@DatasetReader.register("test_standalone")
class StandaloneReader(DatasetReader):
    def __init__(self, model_name: str):
        super().__init__()
        self._reader = SubclassReader(model_name)

    def _read(self, file_path):
        return self._reader.read(file_path)


@DatasetReader.register("test_renamed")
class RenamedReader(SentenceCandidatesReader):
    """A subclass that reads the built-in formats."""
