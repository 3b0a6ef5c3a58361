"""Trains a model from allennlp-models with this package's encoder implementation."""

from pathlib import Path
from typing import Any

import torch
from allennlp.training.callbacks import TrainerCallback
from overrides import overrides
from transformers import PreTrainedModel

from rationale_plugins.archival import bundle
from rationale_plugins.archival.from_archive import copy_source_bundle
from rationale_plugins.encoding.module_replacement import replace_modules


@TrainerCallback.register("fast_encoder")
class FastEncoder(TrainerCallback):
    """Runs the model's transformer in `precision`, and bundles it in `serialization_dir`.

    `attention_dropout` overrides BERT's rate. The archive holds the unmodified upstream model.
    """

    def __init__(
        self,
        serialization_dir: str,
        precision: str = "auto",
        attention_dropout: float | None = None,
    ) -> None:
        super().__init__(serialization_dir)
        self._precision = precision
        self._attention_dropout = attention_dropout

    @overrides(check_signature=False)
    def on_start(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        super().on_start(trainer, *args, **kwargs)
        copy_source_bundle(Path(self.serialization_dir))
        for module in trainer.model.modules():
            if isinstance(module, PreTrainedModel):
                bundle.save_encoder_files(
                    module.name_or_path, module.config, self.serialization_dir
                )
        replace_modules(trainer.model, self._precision)
        for name, module in trainer.model.named_modules():
            is_attention = name.endswith("attention.self.dropout")
            if is_attention and self._attention_dropout is not None:
                assert isinstance(module, torch.nn.Dropout)
                module.p = self._attention_dropout
