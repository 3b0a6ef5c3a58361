"""Train variants of a paper's model, to find which part decides a result. Meant for a GPU.

python benchmarks/ablations STUDY ...     Prints all of the results in the study's directory.
"""

import argparse
import json
import sys
from importlib import import_module
from pathlib import Path

from rationale_plugins.formats import jsonl

STUDIES = ("pairs", "alignment")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES, help="add --help for its own options")
    study = parser.parse_args(sys.argv[1:2]).study
    module = import_module(study)
    parser = argparse.ArgumentParser(f"ablations {study}", description=module.__doc__)
    parser.add_argument("--encoder", default="bert-base-uncased")
    parser.add_argument("--seeds", type=int, nargs="*", default=[1])
    parser.add_argument("--processes", type=int, default=1, help="the runs that share the GPU")
    parser.add_argument("--directory", type=Path, default=Path("runs/ablations", study))
    parser.add_argument("-o", "--overrides", type=json.loads, default={}, help="for every run")
    module.add_arguments(parser)
    args = parser.parse_args(sys.argv[2:])
    args.results = args.directory / "results.jsonl"
    module.run_variants(args)
    module.print_results([row for _, row in jsonl.read_rows(str(args.results))])
