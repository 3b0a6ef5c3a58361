"""Time this package and its peers alternately, on the same rows and threads.

python benchmarks/speed BENCHMARK ...     The peers need `pip install '.[peers]'`.
"""

import argparse
import sys
from importlib import import_module

BENCHMARKS = (
    "presets",
    "overhead",
    "encoders",
    "selection",
    "training",
    "answering",
    "annotators",
    "commands",
    "tensors",
    "serving",
)

if __name__ == "__main__":
    import_module("allennlp")  # Sets the OpenMP spin limit, which must precede torch's import.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS, help="add --help for its own options")
    module = import_module(parser.parse_args(sys.argv[1:2]).benchmark)
    parser = argparse.ArgumentParser(f"speed {sys.argv[1]}", description=module.__doc__)
    module.add_arguments(parser)
    module.run_benchmark(parser.parse_args(sys.argv[2:]))
