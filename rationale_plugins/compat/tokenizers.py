"""The tokenizer methods that transformers 5 dropped, on AllenNLP's own instances only."""

from functools import cached_property, partial
from typing import Any

import transformers


class AutoTokenizer:
    """Loads tokenizers that have the methods that AllenNLP calls."""

    @staticmethod
    def from_pretrained(name: str, **kwargs: Any) -> Any:
        # transformers 5 refuses it. AllenNLP passes it again on every call, where it applies.
        kwargs.pop("add_special_tokens", None)
        return _restore_methods(transformers.AutoTokenizer.from_pretrained(name, **kwargs))


class BertTokenizer(transformers.BertTokenizer):
    """Caches `vocab`, which the SRL reader accesses once per wordpiece."""

    @cached_property
    def vocab(self) -> dict[str, int]:  # type: ignore[override]
        return self.get_vocab()

    @property
    def wordpiece_tokenizer(self) -> _WordpieceTokenizer:
        return _WordpieceTokenizer(self.backend_tokenizer.model)


class _WordpieceTokenizer:
    """Splits at white space and into wordpieces, without lower-casing or splitting punctuation."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def tokenize(self, text: str) -> list[str]:
        return [token.value for word in text.split() for token in self._model.tokenize(word)]


def _restore_methods(tokenizer: Any) -> Any:
    # Partial functions, because loader workers pickle their tokenizers.
    tokenizer.encode_plus = partial(_encode_plus, tokenizer)
    if not hasattr(tokenizer, "build_inputs_with_special_tokens"):
        encoding = tokenizer("a", return_special_tokens_mask=True)
        ids, special_mask = encoding["input_ids"], encoding["special_tokens_mask"]
        prefix = ids[: special_mask.index(0)]
        suffix = ids[len(ids) - special_mask[::-1].index(0) :]
        tokenizer.build_inputs_with_special_tokens = partial(_add_special_tokens, prefix, suffix)
    return tokenizer


def _encode_plus(tokenizer: Any, *args: Any, **kwargs: Any) -> Any:
    return tokenizer(*args, **kwargs)


def _add_special_tokens(prefix: list[int], suffix: list[int], ids: list[int]) -> list[int]:
    return [*prefix, *ids, *suffix]
