"""The `encoder` block of a model's config."""

import sys
from dataclasses import dataclass
from typing import Any

import torch
from allennlp.common import FromParams
from transformers import AutoModel, AutoModelForSequenceClassification
from transformers.initialization import no_init_weights

from rationale_plugins.archival import archives, bundle
from rationale_plugins.common.errors import InputError
from rationale_plugins.encoding import checkpoints
from rationale_plugins.encoding.architectures import validate_encoder
from rationale_plugins.encoding.classifying import ClassifyingEncoder
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.tokenizer import WordpieceTokenizer
from rationale_plugins.formats.data_directory import expand_path


@dataclass
class EncoderConfig(FromParams):
    """Specifies a Hugging Face encoder and the source of its weights.

    # Parameters

    model_name : A Hugging Face model name, a checkpoint directory or an archive.
    precision : The precision of matrix multiplications: `auto`, `fp32`, `bf16` or `int8`.
    backward_share : The fraction of inputs sampled for the backward pass. None uses all.
    dropout : Replaces every dropout rate in the checkpoint's config.
    chunk_tokens : The maximum number of tokens encoded at once.
    start_from : An archive that supplies the initial weights.
    archived : Set when the model is loaded from its own archive, which then supplies the weights.
    """

    model_name: str | None = None
    precision: str = "auto"
    backward_share: float | None = None
    dropout: float | None = None
    chunk_tokens: int | None = None
    start_from: str | None = None
    archived: bool = False

    def __post_init__(self) -> None:
        if self.start_from and not archives.is_archive(self.start_from):
            raise InputError(f"start_from must be a run's model.tar.gz; got {self.start_from!r}")
        if self.start_from and self.model_name and not self.archived:
            stored_block = archives.read_config(self.name)["model"].get("encoder", {})
            stored_name = stored_block.get("model_name") or self.model_name
            # An archive stores only the last component of an absolute path.
            names = (stored_name, self.model_name)
            if len({bundle.strip_absolute_path(expand_path(name)) for name in names}) > 1:
                raise InputError(
                    f"{self.start_from} was trained from {stored_name}, not from {self.model_name}"
                )

    @property
    def name(self) -> str:
        """The model name, directory or archive to load, with a leading `~` expanded."""
        if not (name := self.start_from or self.model_name):
            raise InputError("an encoder requires `model_name` or `start_from`; got neither")
        return expand_path(name)

    @property
    def starts_from_archive(self) -> bool:
        """Whether the initial weights come from another run's archive."""
        return not self.archived and archives.is_archive(self.name)

    def build_encoder(
        self,
        serialization_dir: str | None,
        component: str = bundle.MAIN_ENCODER,
        with_head: bool = False,
    ) -> Encoder:
        """Build the encoder, and save its config and tokenizer in `serialization_dir`.

        `component` names the encoder within the run. With `with_head`, the encoder keeps the
        checkpoint's classification head and returns its logits.
        """
        source = bundle.resolve_source(
            self.name, serialization_dir if self.archived else None, component
        )
        transformer = self._load_transformer(source, with_head)
        if not with_head and getattr(transformer, "pooler", None) is not None:
            # The pooled output is unused. Some models call their pooler even if it is None.
            transformer.pooler = torch.nn.Identity()
        if self.starts_from_archive:
            self._restore_transformer(transformer)
        if not self.archived:
            # Loading the tokenizer validates it, before it is copied into the run.
            layout = WordpieceTokenizer(source, sys.maxsize).layout
            if not with_head:
                validate_encoder(transformer, layout, self.name)
            if serialization_dir is not None:
                bundle.save_encoder_files(source, transformer.config, serialization_dir, component)
        encoder_class = ClassifyingEncoder if with_head else Encoder
        return encoder_class(transformer, self.precision, self.backward_share, self.chunk_tokens)

    def build_tokenizer(
        self, serialization_dir: str | None, max_length: int, component: str = bundle.MAIN_ENCODER
    ) -> WordpieceTokenizer:
        """Build `component`'s tokenizer, from the copy in `serialization_dir` if there is one."""
        source = bundle.resolve_source(self.name, serialization_dir, component)
        return WordpieceTokenizer(source, max_length)

    def restore_weights(self, module: torch.nn.Module, name: str) -> bool:
        """Load the weights under `name` in the initial archive into `module`.

        Return False if there is no such archive, or it has no such weights.
        """
        if state := self.starts_from_archive and archives.read_weights(self.name, name):
            module.load_state_dict(state)
        return bool(state)

    def _restore_transformer(self, transformer: Any) -> None:
        """Load the initial archive's encoder, whose keys have a prefix if it had a head."""
        state = archives.read_weights(self.name, "encoder.transformer")
        prefix = f"{transformer.base_model_prefix}."
        state |= {key.removeprefix(prefix): value for key, value in state.items()}
        if missing_keys := transformer.load_state_dict(state, strict=False).missing_keys:
            raise InputError(f"{self.name} has no weights for the encoder's {missing_keys[0]}")

    def _load_transformer(self, source: str, with_head: bool) -> Any:
        auto_class = AutoModelForSequenceClassification if with_head else AutoModel
        config = checkpoints.load_config(source)
        if self.dropout is not None:
            for name, value in config.to_dict().items():
                if "dropout" in name and type(value) in (int, float):
                    setattr(config, name, float(self.dropout))
        if self.archived or self.starts_from_archive:
            with no_init_weights():
                transformer = auto_class.from_config(config, dtype=torch.float32)
            transformer.tie_weights()
            return transformer
        return checkpoints.load_model(source, config, auto_class)
