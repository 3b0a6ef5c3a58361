"""AllenNLP's evaluator, with the loss as a mean over examples and one prediction per line."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from allennlp.evaluation import Evaluator, SimpleEvaluator
from allennlp.evaluation.serializers.serializers import Serializer
from overrides import overrides

from rationale_plugins.base.model import LOSS_WEIGHT_KEY
from rationale_plugins.common.json_output import dump_json


class _PredictionSerializer(Serializer):
    @overrides(check_signature=False)
    def __call__(self, batch: Any, output_dict: dict[str, Any], *_: Any, **__: Any) -> str:
        return "\n".join(dump_json(record.to_json()) for record in output_dict["predictions"])


class _SizedIterator:
    """Gives `iter(loader)` a length, which upstream's progress bar needs to estimate the time."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self.set_target_device = loader.set_target_device

    def __iter__(self) -> _SizedIterator:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    @cached_property
    def _batches(self) -> Iterator[Any]:
        return iter(self._loader)

    def __len__(self) -> int:
        return len(self._loader)


@Evaluator.register("rationale")
class RationaleEvaluator(SimpleEvaluator):
    """Evaluates on `cuda_device`, and weights each batch's loss by its number of examples."""

    def __init__(self, cuda_device: int = -1) -> None:
        super().__init__(_PredictionSerializer(), cuda_device)

    @overrides(check_signature=False)
    def __call__(
        self, model: Any, data_loader: Any, batch_weight_key: str | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        return super().__call__(
            model, _SizedIterator(data_loader), batch_weight_key or LOSS_WEIGHT_KEY, **kwargs
        )
