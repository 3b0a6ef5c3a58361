"""Universal adversarial triggers (Wallace et al. 2019): one appended text per question type."""

import re

from rationale_plugins.common.errors import InputError, add_error_context
from rationale_plugins.formats import data_directory, jsonl
from rationale_plugins.formats.adversarial import insert_sentence
from rationale_plugins.formats.fields import Fields, validate_type
from rationale_plugins.formats.questions import Question

WH_WORDS = ("what", "which", "who", "whom", "whose", "when", "where", "why", "how")
_WH_WORD = re.compile(rf"\b({'|'.join(WH_WORDS)})\b", re.IGNORECASE)


def get_question_type(question: str) -> str:
    """Return the first wh-word of `question` in lower case, or "other"."""
    return match[1].lower() if (match := _WH_WORD.search(question)) else "other"


class Triggers:
    """The first trigger of each type for `model`, from a JSON list of `{type, text, model}`."""

    def __init__(self, path: str, model: str) -> None:
        self._texts_by_type: dict[str, str] = {}
        path = data_directory.expand_path(path)
        for trigger_number, entry in enumerate(validate_type(jsonl.read_json(path), path, list), 1):
            with add_error_context(f"{path}, trigger {trigger_number}"):
                fields = Fields(entry, "the trigger")
                trigger_type = fields.get_required("type", str).strip().lower()
                text = fields.get_required("text", str)
                if (fields.get_optional("model", str) or model).strip().lower() == model.lower():
                    self._texts_by_type.setdefault(trigger_type, text)
        if not self._texts_by_type:
            raise InputError(f"{path} has no trigger whose model is {model!r}")

    def append_trigger(self, question: Question) -> Question:
        """Append the trigger for the type of `question`, if there is one, to its context."""
        text = self._texts_by_type.get(get_question_type(question.question))
        return insert_sentence(question, text, len(question.context)) if text else question
