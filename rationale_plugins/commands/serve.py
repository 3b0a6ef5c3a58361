"""`allennlp serve`: serves a model over HTTP."""

import argparse
import logging
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from allennlp.commands import Subcommand
from overrides import overrides

from rationale_plugins.api.loading import load
from rationale_plugins.base.predictor import BATCH_SIZE
from rationale_plugins.commands import common
from rationale_plugins.commands.documents import add_documents_flag, attach_documents
from rationale_plugins.commands.summaries import SUMMARIES
from rationale_plugins.common.errors import InputError

# A CPU is no faster with larger batches, and a new request waits for the current one.
_CPU_BATCH_SIZE = 32
_HOST_PATTERN = re.compile(r"\*|(\*\.)?[\w.-]+|\[?[\da-f]*(:[\da-f.]*){2,}\]?", re.I | re.ASCII)


@Subcommand.register("serve")
class Serve(Subcommand):
    """Serve an archive, preset or checkpoint. `docs/server.md` describes the routes."""

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        summary = SUMMARIES[self.name]
        subparser = parser.add_parser(self.name, description=summary, help=summary)
        add_argument = subparser.add_argument
        add_argument(
            "archive_file", metavar="model", help="a preset, archive, run directory or checkpoint"
        )
        add_argument("--host", default="127.0.0.1", help="the address (default = %(default)s)")
        add_argument("--port", type=int, default=8000, help="0 picks one (default = %(default)s)")
        add_argument(
            "--allowed-host",
            action="append",
            default=[],
            metavar="NAME",
            help="another accepted Host header, such as nlp.example.com, or * for any; may be "
            "repeated",
        )
        add_argument(
            "--max-body-bytes",
            type=int,
            default=8 << 20,
            metavar="N",
            help="a larger request gets status 413 (default = %(default)s)",
        )
        add_argument(
            "--max-queued-rows",
            type=int,
            default=1024,
            metavar="N",
            help="beyond this many unfinished rows, the status is 503 (default = %(default)s)",
        )
        add_argument(
            "--batch-size",
            type=int,
            metavar="N",
            help=f"the maximum rows per batch (default = {_CPU_BATCH_SIZE}; {BATCH_SIZE} on a GPU)",
        )
        add_argument(
            "--access-log", action="store_true", help="log each request's route and status"
        )
        add_argument("--cuda-device", type=int)
        common.make_gpu_default(subparser)
        add_argument("-o", "--overrides", default="", help="config overrides, as JSON")
        add_documents_flag(subparser)
        common.add_column_flag(subparser)
        common.add_precision_flag(subparser)
        common.set_command_function(subparser, _run_serve)
        return subparser


def _run_serve(args: argparse.Namespace) -> None:
    _validate_arguments(args)
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("serve requires the extra: pip install 'rationale_plugins[server]'")
    from rationale_plugins.server.runner import Server, bind_socket
    from rationale_plugins.server.tasks import Task

    # Binding first reports a port that is in use before the model loads.
    with bind_socket(args.host, args.port) as server_socket:
        source = args.archive_file
        model = load(source, None, args.cuda_device, common.build_archive_overrides(args))
        attach_documents(model.predictor, args)
        default_batch_size = BATCH_SIZE if model.predictor.cuda_device >= 0 else _CPU_BATCH_SIZE
        # Clients see the name, so it omits the server's directories.
        name = Path(source).resolve().name if Path(source).exists() else source
        task = Task(model, name, args.batch_size or default_batch_size)
        # The first prediction loads the annotators and prepares the encoder's weights.
        list(task.predict_rows([task.example_row]))
        allowed_hosts = [args.host, *args.allowed_host]
        server = Server(
            task, server_socket, allowed_hosts, args.max_body_bytes, args.max_queued_rows
        )
        if args.access_log:
            access_logger = logging.getLogger("uvicorn.access")
            access_logger.setLevel(logging.INFO)
            access_logger.addHandler(logging.StreamHandler(sys.stderr))
        if not server.is_loopback:
            print(
                "warning: other machines can reach this server, and it has no authentication. "
                "Add each name or address that they use with --allowed-host.",
                file=sys.stderr,
            )
        with server.handle_signals():
            print(f"Serving {name} at {server.url}/ (Ctrl+C stops it)", file=sys.stderr, flush=True)
            server.serve_requests()


def _validate_arguments(args: argparse.Namespace) -> None:
    if not 0 <= args.port < 1 << 16:
        raise InputError(f"--port must be from 0 to 65535; got {args.port}")
    for name in ("max_body_bytes", "max_queued_rows", "batch_size"):
        if (value := getattr(args, name)) is not None and value < 1:
            raise InputError(f"--{name.replace('_', '-')} must be at least 1; got {value}")
    for host in args.allowed_host:
        if not _HOST_PATTERN.fullmatch(host):
            raise InputError(
                "--allowed-host must be a name or an address without a scheme or port, "
                f"*.DOMAIN or *; got {host!r}"
            )
