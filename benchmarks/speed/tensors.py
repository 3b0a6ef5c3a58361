"""Time the encoder, the loss and the search alone, with random weights, no data and no AllenNLP.

Also compare the bf16 gradient, and on a GPU the loss and the search, with the CPU's in fp32.
"""

import argparse
import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import harness
import numpy as np
import torch
from harness import DEVICE
from transformers import BertConfig, BertModel

from rationale_plugins.alignment.modules.losses import compute_hinge_loss
from rationale_plugins.alignment.modules.problem import AlignmentProblem
from rationale_plugins.alignment.modules.search import Search
from rationale_plugins.encoding import padded
from rationale_plugins.encoding.encoder import Encoder
from rationale_plugins.encoding.tokenizer import Tokens
from rationale_plugins.selection.modules import losses

Documents = list[list[Tokens]]
Encode = Callable[[list[Tokens]], torch.Tensor]
STEP_SIZE = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--layers", type=int, default=12, help="of BERT-base's width")
    parser.add_argument("--steps", type=int, default=8, help=f"of {STEP_SIZE} documents each")
    parser.add_argument("--only-gradients", action="store_true", help="compare them; time nothing")


def generate_documents(count: int, generator: np.random.Generator) -> Documents:
    """Return documents with about FEVER's shape: 14 sequences of 40 wordpieces."""

    def generate_sequence() -> Tokens:
        ids = generator.integers(1000, 30000, int(generator.lognormal(3.6, 0.4)) + 3, np.int32)
        return Tokens(ids, np.zeros_like(ids))

    return [[generate_sequence() for _ in range(generator.integers(4, 24))] for _ in range(count)]


def compute_loss(encode: Encode, head: Any, documents: Documents) -> torch.Tensor:
    vectors = encode([sequence for document in documents for sequence in document]).float()
    logits, mask = losses.pad_candidates(head(vectors), list(map(len, documents)))
    labels = torch.arange(len(documents), device=mask.device) % 2
    return losses.compute_target_loss(logits, mask, labels, 0.1, 0.1).mean()


def encode_padded(model: Any, sequences: list[Tokens]) -> torch.Tensor:
    with torch.autocast(DEVICE, torch.bfloat16), harness.disable_cudnn_attention():
        return padded.encode_sequences(model, sequences)


def run_benchmark(args: argparse.Namespace) -> None:
    generator = np.random.default_rng(0)
    torch.manual_seed(0)
    model = BertModel(BertConfig(num_hidden_layers=args.layers), add_pooling_layer=False).to(DEVICE)
    head = torch.nn.Linear(768, 2).to(DEVICE)
    steps = [generate_documents(STEP_SIZE, generator) for _ in range(args.steps)]
    _compare_gradients(model.eval(), head, steps[0][:2])
    if args.only_gradients:
        return

    def run_steps(encode: Encode, batch_size: int, is_training: bool) -> None:
        with torch.set_grad_enabled(is_training):
            for step in steps:
                for start in range(0, STEP_SIZE, batch_size):
                    loss = compute_loss(encode, head, step[start : start + batch_size])
                    if is_training:
                        loss.backward()
                model.zero_grad()

    systems = {
        "Hugging Face, one document a batch": (partial(encode_padded, model), 1),
        "Hugging Face, one batch a step": (partial(encode_padded, model), STEP_SIZE),
        "Ours": (Encoder(model, "bf16"), STEP_SIZE),
        "Ours, sampled": (Encoder(model, "bf16", 0.12), STEP_SIZE),
    }
    print(f"{DEVICE}: the bf16 peak is {harness.measure_peak_flops() / 1e9:.0f} GFLOP/s")
    harness.print_header("Task", "System", "Documents a second")
    for task, is_training in (("Predict", False), ("Train", True)):
        for name, (encode, batch_size) in list(systems.items())[: 3 + is_training]:
            (encode if isinstance(encode, Encoder) else model).train(is_training)
            run = partial(run_steps, encode, batch_size, is_training)
            seconds = min(harness.measure_time(run)[0] for _ in range(2))
            harness.print_row(task, name, STEP_SIZE * args.steps / seconds)
    problems = _generate_problems(generator)
    for method in ("beam", "exact"):
        seconds = min(harness.measure_time(partial(Search(method), problems))[0] for _ in range(3))
        harness.print_row("Search", method, f"{len(problems) / seconds:,.0f} questions")
    if DEVICE != "cpu":
        _compare_searches(problems)


def _generate_problems(generator: np.random.Generator) -> list[AlignmentProblem]:
    """Return problems that align a chain of 4 question nodes with 40 context nodes."""
    locality_mask = abs(np.arange(40)[:, None] - np.arange(40)) <= 3
    scores = torch.from_numpy(generator.normal(size=(256, 4, 40))).to(DEVICE)
    return [AlignmentProblem(matrix, [(0, 1), (1, 2), (2, 3)], locality_mask) for matrix in scores]


def _compare_gradients(model: Any, head: Any, documents: Documents) -> None:
    """Print the error of the loss's gradient, and that of a random linear function's gradient."""
    sequences = [sequence for document in documents for sequence in document]
    direction = torch.randn(len(sequences), model.config.hidden_size)

    def compute_results(encode: Encode, model: Any, head: Any) -> list[torch.Tensor]:
        vectors, parameters = encode(sequences).float(), list(model.encoder.parameters())
        loss = compute_loss(lambda _: vectors, head, documents)
        results = [vectors.detach().cpu()]
        for output in (vectors * direction.to(vectors.device)).sum(), loss:
            gradients = torch.autograd.grad(output, parameters, retain_graph=output is not loss)
            results.append(torch.cat([gradient.flatten().cpu() for gradient in gradients]))
        return results

    cpu_model, cpu_head = copy.deepcopy(model).cpu(), copy.deepcopy(head).cpu()
    expected = compute_results(Encoder(cpu_model, "fp32").eval(), cpu_model, cpu_head)
    systems = {
        "Ours, bf16": Encoder(model, "bf16").eval(),
        "Hugging Face, bf16 autocast": partial(encode_padded, model),
    }
    if DEVICE != "cpu":
        systems["Ours, fp32"] = Encoder(model, "fp32").eval()
    harness.print_header(
        "Relative error against the CPU's fp32",
        "Vectors",
        "Linear gradient",
        "Loss gradient",
        "At the vectors, 200 heads: 5%, 50%, 95%",
    )
    for name, encode in systems.items():
        results = compute_results(encode, model, head)
        pairs = zip(results, expected, strict=True)
        errors = [((actual - exact).norm() / exact.norm()).item() for actual, exact in pairs]
        harness.print_row(name, *errors, _format_head_errors(results[0], expected[0], documents))


def _format_head_errors(vectors: torch.Tensor, expected: torch.Tensor, documents: Documents) -> str:
    """Return percentiles, over random heads, of the error of the loss's gradient at `vectors`."""

    def compute_gradient(vectors: torch.Tensor, head: Any) -> torch.Tensor:
        vectors = vectors.clone().requires_grad_()
        return torch.autograd.grad(compute_loss(lambda _: vectors, head, documents), vectors)[0]

    torch.manual_seed(0)
    errors = []
    for head in (torch.nn.Linear(vectors.size(1), 2) for _ in range(200)):
        actual, exact = compute_gradient(vectors, head), compute_gradient(expected, head)
        errors.append(((actual - exact).norm() / exact.norm()).item())
    return ", ".join(f"{value:.3f}" for value in np.percentile(errors, [5, 50, 95]))


def _compare_searches(problems: list[AlignmentProblem]) -> None:
    cpu_problems = [replace(problem, scores=problem.scores.cpu()) for problem in problems]
    oracles = [(0, None, None, 5)] * len(problems)
    difference = compute_hinge_loss(problems, oracles, Search()).cpu() - compute_hinge_loss(
        cpu_problems, oracles, Search()
    )
    print(f"\nThe hinge loss differs from the CPU's by at most {difference.abs().max():.1e}")
    for method in ("beam", "exact"):
        agreement = harness.format_agreement(Search(method)(problems), Search(method)(cpu_problems))
        print(f"{method} search equals the CPU's on {agreement}")
