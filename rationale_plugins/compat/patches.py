"""Every patch, keyed by the AllenNLP module that needs it. `tests/compat` covers each.

This module loads before any other part of the package. Replacements that live in a higher layer are
therefore entry points, `module:function` strings that are resolved when AllenNLP calls them.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, wraps
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType, SimpleNamespace
from typing import Any

from rationale_plugins.compat.gc_utils import pause_gc
from rationale_plugins.compat.stubs import MissingModule, ModuleOverlay

RUN_LOCK_NAME = ".lock"


@dataclass(frozen=True)
class Patch:
    """The changes to one AllenNLP module."""

    # Packages that the module imports, but that need not be installed.
    optional_packages: tuple[str, ...] = ()
    # Packages that are slow to import, and that the module needs only when it calls them.
    deferred_packages: tuple[str, ...] = ()
    # For each library that the module imports, a factory of the attributes to add or replace.
    replacements: Mapping[str, Callable[[], dict[str, Any]]] = field(default_factory=dict)
    # Called with the module after it has been executed.
    post_import: Callable[[ModuleType], None] | None = None
    # Whether to pause the garbage collector, which takes much of a large import's time.
    pause_gc: bool = False


def _bind_entry_point(entry_point: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: resolve_name(f"rationale_plugins.{entry_point}")(*args, **kwargs)


def _load_compat_class(module_name: str, name: str) -> Callable[[], dict[str, Any]]:
    return lambda: {name: resolve_name(f"rationale_plugins.compat.{module_name}:{name}")}


def _get_checkpoint_functions() -> dict[str, Any]:
    return {
        "load": _bind_entry_point("archival.checkpoints:load_checkpoint"),
        "save": _bind_entry_point("archival.checkpoints:save_checkpoint"),
    }


def _get_preset_loader() -> dict[str, Any]:
    return {"load_archive": _bind_entry_point("api.presets:load_archive")}


def _create_hub_stubs() -> dict[str, Any]:
    message = "push-to-hf needs an API that huggingface_hub has removed. Upload with `hf upload`."
    return dict.fromkeys(("HfFolder", "Repository"), MissingModule("huggingface_hub", message))


def _create_rouge_stub() -> dict[str, Any]:
    if find_spec("rouge") is not None:
        return {}
    return {
        "Rouge": lambda **kwargs: MissingModule("rouge", "NarrativeQA's scorer needs py-rouge.")
    }


def _ignore_plateau_verbose() -> dict[str, Any]:
    import torch

    def create_scheduler(*args: Any, verbose: bool = False, **kwargs: Any) -> Any:
        return torch.optim.lr_scheduler.ReduceLROnPlateau(*args, **kwargs)

    schedulers = ModuleOverlay(torch.optim.lr_scheduler, {"ReduceLROnPlateau": create_scheduler})
    return {"optim": ModuleOverlay(torch.optim, {"lr_scheduler": schedulers})}


def _list_unless_prepared(directory: str) -> list[str]:
    """List `directory`, but as empty if `allennlp train` has validated it for a new run."""
    names = os.listdir(directory)
    return [] if RUN_LOCK_NAME in names and "config.json" not in names else names


def _ignore_stored_position_ids(module: Any) -> None:
    def load_state_dict(self: Any, state_dict: Any, strict: bool = True) -> Any:
        expected_keys = self.state_dict().keys()
        for key in list(state_dict):
            if key.endswith("embeddings.position_ids") and key not in expected_keys:
                state_dict = state_dict.copy()
                del state_dict[key]
        return super(module.Model, self).load_state_dict(state_dict, strict)

    module.Model.load_state_dict = load_state_dict


def _ignore_transformer_norms(module: Any) -> None:
    verification_class = module.NormalizationBiasVerification
    collect_all = verification_class.collect_detections

    def collect_detections(self: Any) -> Any:
        from transformers import PreTrainedModel

        roots = [root for root in self.model.modules() if isinstance(root, PreTrainedModel)]
        ignored_layers = {layer for root in roots for layer in root.modules()}
        self._module_sequence = [
            (name, None if layer in ignored_layers else layer)
            for name, layer in self._module_sequence
        ]
        return collect_all(self)

    verification_class.collect_detections = collect_detections


def _patch_archival(module: Any) -> None:
    def wrap_function(name: str, entry_point: str) -> None:
        upstream_function, wrapper = getattr(module, name), _bind_entry_point(entry_point)
        setattr(module, name, wraps(upstream_function)(partial(wrapper, upstream_function)))

    wrap_function("archive_model", "archival.hooks:archive_model")
    wrap_function("_load_dataset_readers", "archival.hooks:load_dataset_readers")
    wrap_function("_load_model", "archival.hooks:load_model")
    load_config = _bind_entry_point("common.configs:load_archived_config")
    module.Params = ModuleOverlay(module.Params, {"from_file": load_config})


def _pause_gc_for_plugins(module: Any) -> None:
    module.import_plugins = pause_gc()(module.import_plugins)


def _import_registry_on_lookup(module: Any) -> None:
    """AllenNLP is fully imported by the time of a lookup, so this import cannot be circular."""

    def wrap_lookup(method: Any) -> Any:
        @wraps(method.__func__)
        def run_lookup(*args: Any, **kwargs: Any) -> Any:
            with pause_gc():
                import_module("rationale_plugins.registry")
            return method.__func__(*args, **kwargs)

        return classmethod(run_lookup)

    for name in ("list_available", "resolve_class_name"):
        setattr(module.Registrable, name, wrap_lookup(vars(module.Registrable)[name]))


def _limit_openmp_spinning(module: Any) -> None:
    """Make a waiting thread sleep soon. OpenMP reads these variables when torch is imported.

    By default it spins for milliseconds at each barrier. On a busy machine, that takes the core
    from the thread that it waits for.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def _wrap_console_script(module: Any) -> None:
    module.run = partial(_bind_entry_point("commands.console:run_console_script"), module.run)


PATCHES = {
    # It imports these without using them. Deferring them lets the spin limit take effect,
    # and lets a command that loads no model start without them.
    "allennlp": Patch(
        deferred_packages=("numpy", "spacy", "torch", "transformers"),
        post_import=_limit_openmp_spinning,
    ),
    "allennlp.__main__": Patch(post_import=_wrap_console_script),
    # Every command imports these modules, and few call their slow dependencies.
    **dict.fromkeys(
        (
            "allennlp.fairness.bias_direction",
            "allennlp.fairness.bias_mitigators",
            "allennlp.fairness.fairness_metrics",
            "allennlp.training.callbacks.tensorboard",
            "allennlp.training.metrics.auc",
            "allennlp.training.metrics.evalb_bracketing_scorer",
            "allennlp.training.metrics.spearman_correlation",
            "allennlp_models.classification.dataset_readers.stanford_sentiment_tree_bank",
            "allennlp_models.common.ontonotes",
            "allennlp_models.generation.dataset_readers.cnn_dm",
            "allennlp_models.structured_prediction.dataset_readers.penn_tree_bank",
            "allennlp_models.structured_prediction.models.constituency_parser",
            "allennlp_models.structured_prediction.predictors.constituency_parser",
        ),
        Patch(deferred_packages=("ftfy", "nltk", "scipy", "sklearn", "tensorboardX")),
    ),
    "allennlp.common.plugins": Patch(post_import=_pause_gc_for_plugins),
    **dict.fromkeys(
        ("allennlp.commands", "allennlp.common", "allennlp.models", "allennlp.predictors"),
        Patch(pause_gc=True),
    ),
    # Arguments are parsed before plugins load, which is too late to register subcommands.
    "allennlp.common.registrable": Patch(post_import=_import_registry_on_lookup),
    # Only vision models and sharded training use these packages, and both pin torch's version.
    "allennlp.data.image_loader": Patch(("torchvision",)),
    "allennlp.modules.vision.grid_embedder": Patch(("torchvision",)),
    "allennlp.modules.vision.region_detector": Patch(("torchvision",)),
    "allennlp.nn.checkpoint.fairscale_checkpoint_wrapper": Patch(("fairscale",)),
    "allennlp.nn.parallel.fairscale_fsdp_accelerator": Patch(("fairscale",)),
    # It downloads two corpora and builds a ROUGE scorer on import.
    "allennlp_models.rc.tools.narrativeqa": Patch(
        optional_packages=("rouge",),
        deferred_packages=("nltk",),
        replacements={
            "nltk": lambda: {"data": SimpleNamespace(find=lambda resource: None)},
            "rouge": _create_rouge_stub,
        },
    ),
    # `HfFolder` and `Repository` were removed.
    "allennlp.common.push_to_hf": Patch(replacements={"huggingface_hub": _create_hub_stubs}),
    # `transformers.AdamW` was removed.
    "allennlp.training.optimizers": Patch(
        replacements={"transformers": _load_compat_class("adamw", "AdamW")}
    ),
    # `ReduceLROnPlateau` no longer takes `verbose`.
    "allennlp.training.learning_rate_schedulers.pytorch_lr_schedulers": Patch(
        replacements={"torch": _ignore_plateau_verbose}
    ),
    # `torch.load` now refuses NumPy floats, and `torch.save` is not atomic.
    **dict.fromkeys(
        ("allennlp.training.checkpointer", "allennlp.training.gradient_descent_trainer"),
        Patch(replacements={"torch": _get_checkpoint_functions}),
    ),
    # It requires an empty run directory, where ours has a lock file and may have an earlier log.
    "allennlp.training.util": Patch(
        replacements={"os": lambda: {"listdir": _list_unless_prepared}}
    ),
    # It infers "bias, then normalization" from the order of module calls. In a transformer, dropout
    # and a residual connection lie between the two, and our encoder applies both as functions.
    "allennlp.confidence_checks.normalization_bias_verification": Patch(
        post_import=_ignore_transformer_norms
    ),
    # Tokenizers refuse `add_special_tokens`, and three of their attributes were removed.
    "allennlp.common.cached_transformers": Patch(
        replacements={"transformers": _load_compat_class("tokenizers", "AutoTokenizer")}
    ),
    "allennlp_models.structured_prediction.dataset_readers.srl": Patch(
        replacements={
            "transformers.models.bert.tokenization_bert": _load_compat_class(
                "tokenizers", "BertTokenizer"
            )
        }
    ),
    # It skips the CRC, writes non-atomically, stores absolute paths, loads encoders by name even
    # when the archive has a copy, and replaces a whole block for a nested override.
    "allennlp.models.archival": Patch(
        replacements={"tarfile": lambda: {"open": _bind_entry_point("archival.hooks:open_tar")}},
        post_import=_patch_archival,
    ),
    # They load only archives, not presets or Hugging Face checkpoints.
    **dict.fromkeys(
        ("allennlp.commands.evaluate", "allennlp.commands.predict"),
        Patch(replacements={"allennlp.models.archival": _get_preset_loader}),
    ),
    # Older archives store a buffer that transformers no longer saves.
    "allennlp.models.model": Patch(post_import=_ignore_stored_position_ids),
}
