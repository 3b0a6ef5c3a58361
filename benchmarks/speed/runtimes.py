"""Other runtimes for a Hugging Face checkpoint. This module does not import our package."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from harness import DEVICE, disable_cudnn_attention

Pairs = Sequence[tuple[str, str]]
# Maps a padded batch to (inputs, classes) logits, or (inputs, tokens, 2) for question answering.
Forward = Callable[[Any], np.ndarray]

# "PyTorch" is `CrossEncoder` for a classifier, and the transformers module for a QA model.
TORCH_DTYPES = {"PyTorch bf16": torch.bfloat16, "PyTorch fp32": torch.float32}
ONNX_FILES = {"ONNX fp32": "fp32.onnx", "ONNX int8": "int8.onnx"}
RUNTIMES = [*TORCH_DTYPES, *(ONNX_FILES if DEVICE == "cpu" else ())]
NLI_CHECKPOINT = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
RANKER_CHECKPOINT = "cross-encoder/ms-marco-MiniLM-L6-v2"
QA_CHECKPOINT = "deepset/roberta-base-squad2"
DEFAULT_ONNX_DIRECTORY = Path("runs/onnx")
_MAX_LENGTH, _STRIDE, _MAX_ANSWER_LENGTH = 512, 128, 30


class _LogitsModule(torch.nn.Module):
    """Takes the inputs of `model` in the order of `input_names`, and returns one tensor."""

    def __init__(self, model: Any, input_names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.input_names = model, input_names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        output = self.model(**dict(zip(self.input_names, inputs, strict=True)))
        if "logits" in output:
            return output.logits
        return torch.stack([output.start_logits, output.end_logits], 2)


def export_onnx(model: Any, tokenizer: Any, directory: Path) -> None:
    """Write `model`, which has eager attention, as `ONNX_FILES` in `directory`, with fusions."""
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    directory.mkdir(parents=True, exist_ok=True)
    fp32_path, int8_path = (str(directory / name) for name in ONNX_FILES.values())
    sample = tokenizer(["a b c", "a"], ["d", "e"], padding=True, return_tensors="pt")
    torch.onnx.export(
        _LogitsModule(model, list(sample)).eval(),
        tuple(sample.values()),
        fp32_path,
        input_names=list(sample),
        dynamic_axes={name: {0: "rows", 1: "tokens"} for name in sample},
        dynamo=False,
    )
    config = model.config
    fused = optimize_model(fp32_path, "bert", config.num_attention_heads, config.hidden_size)
    fusion_counts = fused.get_fused_operator_statistics()
    print("ONNX fusions:", {name: count for name, count in fusion_counts.items() if count})
    fused.save_model_to_file(fp32_path)
    quantize_dynamic(
        fp32_path,
        int8_path,
        op_types_to_quantize=["MatMul", "Attention"],
        extra_options={"DefaultTensorType": 1},
    )


def create_onnx_forward(path: Path) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    names = [node.name for node in session.get_inputs()]
    return lambda batch: session.run(None, {name: batch[name] for name in names})[0]


def create_torch_forward(model: Any) -> Forward:
    model.to(DEVICE).eval()

    def run_batch(batch: Any) -> np.ndarray:
        inputs = (torch.as_tensor(column, device=DEVICE) for column in batch.values())
        with torch.no_grad(), disable_cudnn_attention():
            return _LogitsModule(model, list(batch))(*inputs).float().cpu().numpy()

    return run_batch


def run_cross_encoder(encoder: Any, pairs: Pairs, batch_size: int) -> np.ndarray:
    """Return the logits of `pairs`. `CrossEncoder` sorts its inputs by length."""
    with disable_cudnn_attention():
        logits = encoder.predict(
            pairs, batch_size=batch_size, show_progress_bar=False, activation_fn=torch.nn.Identity()
        )
    return logits.reshape(len(pairs), -1)


def classify_pairs(tokenizer: Any, forward: Forward, pairs: Pairs, batch_size: int) -> np.ndarray:
    """Return the logits of `pairs`, (pairs, classes)."""
    encoded = tokenizer(pairs, truncation=True, max_length=_MAX_LENGTH)
    return np.stack(_run_sorted_batches(tokenizer, forward, encoded, batch_size))


def find_answers(
    tokenizer: Any, forward: Forward, pairs: Pairs, batch_size: int
) -> list[tuple[int, int]]:
    """Return the token span with the highest score for each (question, context) in `pairs`."""
    options = {"truncation": "only_second", "max_length": _MAX_LENGTH, "stride": _STRIDE}
    encoded = tokenizer(pairs, return_overflowing_tokens=True, **options)
    pair_indices = encoded.pop("overflow_to_sample_mapping")
    best = [(-np.inf, (0, 0))] * len(pairs)
    window_logits = _run_sorted_batches(tokenizer, forward, encoded, batch_size)
    for index, ids, logits in zip(pair_indices, encoded["input_ids"], window_logits, strict=True):
        best[index] = max(best[index], find_best_span(logits[: len(ids)]))
    return [span for _, span in best]


def find_best_span(logits: np.ndarray) -> tuple[float, tuple[int, int]]:
    """Return the score and the (start, end) of the best span. `logits` is (tokens, 2)."""
    end_logits = np.pad(logits[:, 1], (0, _MAX_ANSWER_LENGTH - 1), constant_values=-np.inf)
    scores = logits[:, :1] + np.lib.stride_tricks.sliding_window_view(
        end_logits, _MAX_ANSWER_LENGTH
    )
    start, extra_length = divmod(int(scores.argmax()), _MAX_ANSWER_LENGTH)
    return float(scores.max()), (start, start + extra_length + 1)


def load_runtime(
    runtime: str, checkpoint: str, onnx_directory: Path
) -> Callable[[Pairs, int], Any]:
    """Return a function of pairs and a batch size: `find_answers` for QA, otherwise the logits.

    An ONNX export is reused if `onnx_directory` has one.
    """
    is_qa = checkpoint == QA_CHECKPOINT
    if runtime in TORCH_DTYPES and not is_qa:
        return partial(run_cross_encoder, load_cross_encoder(checkpoint, TORCH_DTYPES[runtime]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    task = "QuestionAnswering" if is_qa else "SequenceClassification"
    load_model = partial(getattr(transformers, f"AutoModelFor{task}").from_pretrained, checkpoint)
    if runtime in TORCH_DTYPES:
        forward = create_torch_forward(load_model(dtype=TORCH_DTYPES[runtime]))
    else:
        directory = onnx_directory / Path(checkpoint).name
        if not all((directory / name).exists() for name in ONNX_FILES.values()):
            model = load_model(dtype=torch.float32, attn_implementation="eager")
            export_onnx(model, tokenizer, directory)
        forward = create_onnx_forward(directory / ONNX_FILES[runtime])
    return partial(find_answers if is_qa else classify_pairs, tokenizer, forward)


def load_cross_encoder(checkpoint: str, dtype: torch.dtype) -> Any:
    from sentence_transformers import CrossEncoder

    options = {"max_length": _MAX_LENGTH, "model_kwargs": {"dtype": dtype}}
    return CrossEncoder(checkpoint, device=DEVICE, **options)


def _run_sorted_batches(
    tokenizer: Any, forward: Forward, encoded: Any, batch_size: int
) -> list[np.ndarray]:
    """Return the output for each input of `encoded`, from batches of similar length."""
    order, outputs = np.argsort([len(ids) for ids in encoded["input_ids"]]), []
    for indices in np.array_split(order, -(-len(order) // batch_size)):
        batch = {key: [column[i] for i in indices] for key, column in encoded.items()}
        outputs.extend(forward(tokenizer.pad(batch, return_tensors="np")))
    return [outputs[index] for index in order.argsort()]
