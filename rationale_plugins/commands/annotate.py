"""`allennlp annotate`: fill the graph cache ahead of training, and write graphs as JSONL."""

import argparse
import json
import sys
from typing import IO

from allennlp.commands import Subcommand
from allennlp.common import Tqdm
from overrides import overrides

from rationale_plugins.commands import common
from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.common import configs, outputs
from rationale_plugins.common.errors import InputError
from rationale_plugins.common.json_output import dump_json
from rationale_plugins.formats.questions import read_questions
from rationale_plugins.formats.slices import add_shard_suffix
from rationale_plugins.graphs.coverage import Coverage
from rationale_plugins.graphs.pipeline import GraphPipeline, QuestionGraphs


@Subcommand.register("annotate")
class Annotate(Subcommand):
    """Build and cache the graphs of question files, and print their answer coverage."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        summary = SUMMARIES[self.name]
        subparser = parser.add_parser(self.name, description=summary, help=summary)
        subparser.add_argument("input_files", nargs="+", help="SQuAD JSON, MRQA or plain JSONL")
        subparser.add_argument(
            "--config",
            default="graphs/light",
            help="the annotators: graphs/light, graphs/quick, graphs/published, a file like "
            "those, or a training config whose reader has a `graphs` block",
        )
        subparser.add_argument("-o", "--overrides", default="", help="JSON to override the config")
        subparser.add_argument("--output-file", help="write each row's two graphs here, as JSONL")
        common.add_shard_flag(subparser)
        common.set_command_function(subparser, _run_annotate)
        return subparser


def _run_annotate(args: argparse.Namespace) -> None:
    params = configs.load_config(args.config, args.overrides)
    if "dataset_reader" in params:
        if "graphs" not in params["dataset_reader"]:
            raise InputError(f"the dataset_reader of {args.config} has no `graphs` block")
        params = params["dataset_reader"]["graphs"]
    pipeline = GraphPipeline.from_params(params)
    outputs.validate_outputs(
        [(args.output_file, outputs.OutputType("a graphs file", _contains_graphs))],
        common.get_input_paths(*args.input_files, pipeline.cache_path),
    )
    # Reading all files first reports an invalid row before hours of annotation.
    sources = [add_shard_suffix(path, args.shard) for path in args.input_files]
    questions = [question for source in sources for question in read_questions(source)]
    coverage = Coverage()
    pairs = Tqdm.tqdm(
        pipeline.iter_question_graphs(questions), "annotating", len(questions), smoothing=0
    )
    if args.output_file:
        outputs.write_output(
            args.output_file, map(_serialize_graphs, map(coverage.add_example, pairs))
        )
    else:
        for pair in pairs:
            coverage.add_example(pair)
    # Standard output must remain valid JSONL when it holds the graphs.
    summary_file = sys.stderr if outputs.is_standard_output(args.output_file) else sys.stdout
    print(dump_json(coverage.get_metrics(), indent=2), file=summary_file)


def _serialize_graphs(pair: QuestionGraphs) -> str:
    example, question_graph, context_graph = pair
    graphs = {"question": question_graph.to_json(), "context": context_graph.to_json()}
    return dump_json({"id": example.id, **graphs}) + "\n"


def _contains_graphs(file: IO[bytes]) -> bool:
    # A file of questions has the same keys, with text values.
    match json.loads(file.readline()):
        case {"question": {"nodes": _}, "context": {"nodes": _}}:
            return True
    return False
