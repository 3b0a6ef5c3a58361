"""AllenNLP's gradient descent trainer, adapted to this package's models."""

import logging
import math
import os
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
import torch
from allennlp.nn.util import dist_reduce_sum
from allennlp.training import GradientDescentTrainer, Trainer
from overrides import overrides
from torch.nn.utils import clip_grad_norm_, get_total_norm

from rationale_plugins.archival import bundle
from rationale_plugins.base.instance_order import restore_order
from rationale_plugins.base.model import LOSS_WEIGHT_KEY, CalibratedModel
from rationale_plugins.common.errors import InputError
from rationale_plugins.training import distributed

logger = logging.getLogger(__name__)

_CHECKPOINT_INTERVAL_SECONDS = 1800


@Trainer.register("rationale", constructor="from_partial_objects")
class RationaleTrainer(GradientDescentTrainer):
    """Takes every parameter of `gradient_descent`. `docs/training.md` describes the differences."""

    _seed = 0
    _validation_example_count = 0
    _validation_loss_sum = 0.0
    _accumulated_batch_count = 0
    _last_batch: Any = None
    # The last step's gradient norm, on the device, and the number of steps before that one.
    _unchecked_norm: tuple[torch.Tensor, int] | None = None

    @classmethod
    @wraps(GradientDescentTrainer.from_partial_objects.__func__)
    def from_partial_objects(cls, **kwargs: Any) -> Trainer:
        for name in ("data_loader", "validation_data_loader"):
            restore_order(loader := kwargs.get(name))
            if kwargs.get("distributed") and loader is not None:
                # Upstream's models reduce metrics in `forward`, so no process may skip a call.
                pad_batches = isinstance(kwargs["model"], CalibratedModel)
                kwargs[name] = distributed.EqualLengthLoader(loader, pad_batches)
        if kwargs.get("distributed") and kwargs.get("ddp_accelerator") is None:
            device = kwargs["cuda_device"]
            kwargs["ddp_accelerator"] = distributed.BroadcastAccelerator(cuda_device=device)
        return super().from_partial_objects(**kwargs)

    @overrides
    def train(self) -> dict[str, Any]:
        self._seed = torch.initial_seed()
        if self._primary and self._serialization_dir:
            bundle.write_format_version(self._serialization_dir)
            reader = getattr(self.data_loader, "reader", None)
            if bundle_annotators := getattr(reader, "bundle_annotators", None):
                bundle_annotators(self._serialization_dir)
        checkpointer = self._checkpointer
        if checkpointer is not None and not checkpointer.state_is_sharded:
            interval = checkpointer._save_every_num_seconds or _CHECKPOINT_INTERVAL_SECONDS
            checkpointer._save_every_num_seconds = interval
        if isinstance(self.optimizer, torch.optim.AdamW):
            # `huggingface_adamw` is fused already. Upstream's `adamw` has no parameter for it.
            for group in self.optimizer.param_groups:
                group["fused"] = True
        return super().train()

    @overrides
    def batch_outputs(self, batch: Any, for_training: bool) -> dict[str, torch.Tensor]:
        if for_training:
            self._seed_batch()
        outputs: dict[str, Any]
        if batch:
            outputs = super().batch_outputs(batch, for_training)
        else:
            zero_loss = torch.zeros((), device=self.cuda_device, requires_grad=True)
            outputs = {"loss": zero_loss, LOSS_WEIGHT_KEY: 0}
        if "loss" not in outputs:
            return outputs
        loss = outputs["loss"].item()
        self._check_gradient_norm()
        self._last_batch = batch
        if not math.isfinite(loss):
            raise self._create_divergence_error(
                f"the loss is {loss}", self._total_batches_completed
            )
        example_count = int(outputs.get(LOSS_WEIGHT_KEY, 1))
        if not for_training:
            self._validation_example_count += example_count
            self._validation_loss_sum += example_count * loss
        elif self._distributed:
            # Make the mean over processes equal the mean over examples.
            weight = self._world_size * example_count / dist_reduce_sum(example_count)
            outputs["loss"] = outputs["loss"] * weight
        return outputs

    @overrides(check_signature=False)
    def rescale_gradients(self) -> torch.Tensor | float | None:
        """Clip the gradients to `grad_norm`, and return their norm without a device sync."""
        self._accumulated_batch_count = 0
        if self._distributed and self._pytorch_model is self.model:
            distributed.average_gradients(self.model)
        # A gradient scaler expects some non-finite gradients, and skips those steps.
        if self._grad_norm is False or self._scaler is not None:
            return super().rescale_gradients()
        if self._grad_norm is True:
            gradients = (parameter.grad for parameter in self.model.parameters())
            norm = get_total_norm([gradient for gradient in gradients if gradient is not None])
        elif self._ddp_wrapped_model is not None:
            norm = self._ddp_wrapped_model.clip_grad_norm_(self._grad_norm)
        else:
            norm = clip_grad_norm_(self.model.parameters(), self._grad_norm)
        self._unchecked_norm = norm, self._total_batches_completed
        return norm

    @overrides
    def clip_gradient(self) -> None:
        """Clip the values to `grad_clipping`, unless `grad_norm` already bounds them by that."""
        max_value = math.inf if isinstance(self._grad_norm, bool) else self._grad_norm
        if self._grad_clipping is not None and self._grad_clipping < max_value:
            super().clip_gradient()

    @overrides(check_signature=False)
    def get_checkpoint_state(self) -> Any:
        self._check_gradient_norm()
        return super().get_checkpoint_state()

    def _check_gradient_norm(self) -> None:
        """Raise if the last step diverged. Call it only where the host waits for the device."""
        if self._unchecked_norm is None:
            return
        (norm, step_count), self._unchecked_norm = self._unchecked_norm, None
        if not math.isfinite(value := norm.item()):
            raise self._create_divergence_error(f"the gradient norm is {value}", step_count)

    def _seed_batch(self) -> None:
        """Seed torch from the batch's position alone, so that a recovered run is identical."""
        position = self._rank, self._total_batches_completed, self._accumulated_batch_count
        seed = np.random.SeedSequence([self._seed, *position]).generate_state(1)[0]
        torch.manual_seed(int(seed))
        self._accumulated_batch_count += 1

    def _create_divergence_error(self, cause: str, step_count: int) -> InputError:
        examples = (
            self._last_batch.get("rows", ()) if isinstance(self.model, CalibratedModel) else ()
        )
        locations = "; ".join(example.location for example in examples)
        suffix = f", on these rows: {locations}" if examples else ""
        return InputError(
            f"{cause} after {step_count:,} steps{suffix}. A lower learning rate may help"
        )

    @overrides
    def _train_epoch(self, epoch: int) -> dict[str, float]:
        logger.info("Epoch %d of %d", epoch + 1, self._num_epochs)
        metrics = super()._train_epoch(epoch)
        self._check_gradient_norm()
        if self._distributed:
            distributed.reduce_boolean_buffers(self.model)
        if self._epochs_completed >= self._start_after_epochs_completed:
            self._fit_model()
        return metrics

    def _fit_model(self) -> None:
        if isinstance(self.model, CalibratedModel):
            loader = self._validation_data_loader
            validation_instances = () if loader is None else loader.iter_instances()
            self.model.fit_parameters(self.data_loader.iter_instances(), validation_instances)

    @overrides
    def _validation_loss(self, epoch: int) -> tuple[float, float | None, int]:
        self._validation_example_count, self._validation_loss_sum = 0, 0.0
        with (
            self.model.fit_calibration()
            if isinstance(self.model, CalibratedModel)
            else nullcontext()
        ):
            _, regularization_loss, _ = super()._validation_loss(epoch)
        return self._validation_loss_sum, regularization_loss, self._validation_example_count

    @overrides
    def _try_train(self) -> tuple[dict[str, Any], int]:
        return super()._try_train() if self._num_epochs else self._run_without_epochs()

    def _run_without_epochs(self) -> tuple[dict[str, Any], int]:
        if getattr(self.model, "needs_training", False):
            raise InputError(
                "with num_epochs=0, a run must start from a trained model with its type and labels"
            )
        self._fit_model()
        metrics = {}
        if self._validation_data_loader is not None:
            with torch.no_grad():
                loss_sum, _, example_count = self._validation_loss(0)
            metrics = self.model.get_metrics(reset=True)
            metrics["loss"] = dist_reduce_sum(loss_sum) / dist_reduce_sum(example_count)
        self._save_best_weights()
        return {f"best_validation_{name}": value for name, value in metrics.items()}, 0

    def _save_best_weights(self) -> None:
        self._best_model_filename = os.path.join(self._serialization_dir, "best.th")
        if self._primary:
            self._save_model_state(self._best_model_filename)

    @overrides
    def _maybe_restore_checkpoint(self) -> None:
        """Restore the last checkpoint, and redo any write that a kill interrupted after it."""
        if self._checkpointer is None or self._checkpointer.state_is_sharded:
            return super()._maybe_restore_checkpoint()
        for path in Path(self._serialization_dir).glob("model_state_e*.th"):
            if not path.with_name(path.name.replace("model", "training", 1)).exists():
                path.unlink(missing_ok=True)
        super()._maybe_restore_checkpoint()
        if not self._start_after_epochs_completed:
            return None
        self._best_model_filename = os.path.join(self._serialization_dir, "best.th")
        tracker, moving_average = self._metric_tracker, self._moving_average
        if tracker.is_best_so_far() and not self._start_after_batches_in_epoch_completed:
            if moving_average is not None:
                moving_average.assign_average_value()
            self._save_best_weights()
            if moving_average is not None:
                moving_average.restore()
        if tracker.should_stop_early():
            self._num_epochs = self._start_after_epochs_completed
        return None
