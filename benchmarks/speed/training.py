"""Time a selector's training against Hugging Face's module, on the same examples and weights.

All systems use the same tokenized examples, loss, gradient clipping and fused optimizer. They
alternate, so that drift in the machine's speed affects all of them.
"""

import argparse
import copy
import json
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Any

import harness
import torch
from allennlp.data import Batch, DatasetReader, Instance, Vocabulary
from allennlp.models import Model
from allennlp.nn.util import move_to_device
from harness import DEVICE

from rationale_plugins.common import configs
from rationale_plugins.common.allocator import reuse_freed_memory
from rationale_plugins.compat.adamw import AdamW
from rationale_plugins.encoding import padded
from rationale_plugins.encoding.precision import create_autocast
from rationale_plugins.encoding.tokenizer import Tokens

Train = Callable[[Sequence[Instance]], None]


class PaddedEncoder(torch.nn.Module):
    def __init__(self, transformer: Any, precision: str) -> None:
        super().__init__()
        self.transformer, self.precision = transformer, precision

    def forward(self, sequences: Sequence[Tokens]) -> torch.Tensor:
        with create_autocast(self.precision, self.transformer.device):
            return padded.encode_sequences(self.transformer, sequences).float()


def build_trainer(model: Model, batch_size: int, step_size: int) -> Train:
    # A learning rate of 0 does all of the work and leaves every system with the same weights.
    parameters = list(model.train().parameters())
    optimizer = AdamW(parameters, lr=0, correct_bias=False)

    def train_instances(instances: Sequence[Instance]) -> None:
        for step in batched(instances, step_size, strict=False):
            for group in batched(step, batch_size, strict=False):
                batch = Batch(group)
                batch.index_instances(model.vocab)
                loss = model(**move_to_device(batch.as_tensor_dict(), torch.device(DEVICE)))["loss"]
                (loss * len(group) / len(step)).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return train_instances


def measure_rates(
    trainers: dict[str, Train], instances: list[Instance], round_size: int
) -> dict[str, float]:
    """Return each trainer's examples a second."""
    seconds: defaultdict[str, float] = defaultdict(float)
    for train in trainers.values():
        # On a GPU, the warm-up includes the capture of each batch shape's graph.
        harness.measure_time(partial(train, instances if DEVICE == "cuda" else instances[:1]))
    for group in batched(instances, round_size, strict=False):
        for name, train in trainers.items():
            seconds[name] += harness.measure_time(partial(train, group))[0]
    return {name: len(instances) / total for name, total in seconds.items()}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", default="$RATIONALE_DATA/fever/val.jsonl")
    parser.add_argument("--encoder", default="bert-base-uncased")
    parser.add_argument("--steps", type=int, default=2, help="for each step size")
    parser.add_argument("--step-sizes", type=int, nargs="+", default=[8, 1], help="in examples")
    parser.add_argument("--backward-share", type=float, default=0.12)


def run_benchmark(args: argparse.Namespace) -> None:
    reuse_freed_memory()
    torch.manual_seed(0)
    config = configs.load_config("fever_single_u", json.dumps({"settings.encoder": args.encoder}))
    dataset = list(DatasetReader.from_params(config["dataset_reader"]).read(args.data))
    exact = Model.from_params(config["model"], vocab=Vocabulary.from_instances(dataset)).to(DEVICE)
    paper, peer, sampled = (copy.deepcopy(exact) for _ in range(3))
    paper.encoder = PaddedEncoder(paper.encoder.transformer, "fp32")
    peer.encoder = PaddedEncoder(peer.encoder.transformer, "auto")
    sampled.encoder.backward_share = args.backward_share

    print(f"{args.encoder} on {args.data}; {DEVICE}, {torch.get_num_threads()} threads")
    harness.print_header("Step size", "System", "Examples a second", "Ratio to the best peer")
    for step_size in args.step_sizes:
        peers = {"Hugging Face, one batch a step": build_trainer(peer, step_size, step_size)}
        if DEVICE == "cpu":
            peers["Hugging Face, one document a batch"] = build_trainer(peer, 1, step_size)
            peers["The same in fp32, as in the paper"] = build_trainer(paper, 1, step_size)
        trainers = peers | {
            "Ours, exact": build_trainer(exact, step_size, step_size),
            "Ours, sampled": build_trainer(sampled, step_size, step_size),
        }
        instances = random.Random(0).sample(dataset, args.steps * step_size)
        with harness.disable_cudnn_attention():
            rates = measure_rates(trainers, instances, step_size * max(args.steps // 4, 1))
        for name, rate in rates.items():
            harness.print_row(step_size, name, rate, rate / max(map(rates.__getitem__, peers)))
