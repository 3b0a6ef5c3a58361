"""Runs the server: inference on the calling thread, and uvicorn on a second thread.

Inference thus keeps the OpenMP pool, the allocator arena and the CUDA context that loaded it.
"""

import ipaddress
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn

from rationale_plugins.common.errors import InputError
from rationale_plugins.server.app import create_app
from rationale_plugins.server.batching import RequestQueue
from rationale_plugins.server.tasks import Task

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
# The queue holds at most this many bodies of the maximum size.
_MAX_QUEUED_BODIES = 32


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a socket bound to `host` and `port`. It refuses connections until it listens."""
    server_socket = None
    try:
        *socket_options, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        server_socket = socket.socket(*socket_options)
        server_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server_socket.bind(address)
    except (OSError, UnicodeError) as error:
        if server_socket:
            server_socket.close()
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot listen on --host {host} --port {port}: {cause}") from None
    return server_socket


def format_host(host: str) -> str:
    """Format `host` as it appears in a URL, where an IPv6 address is in brackets."""
    return f"[{host}]" if ":" in host and not host.startswith("[") else host


class Server:
    """Serves `task` on `server_socket`, for Host headers in `allowed_hosts` or of its address."""

    def __init__(
        self,
        task: Task,
        server_socket: socket.socket,
        allowed_hosts: Sequence[str],
        max_body_bytes: int,
        max_queued_rows: int,
    ) -> None:
        host, port, *_ = server_socket.getsockname()
        self.is_loopback = ipaddress.ip_address(host).is_loopback
        self.url = f"http://{format_host(host)}:{port}"
        self._socket = server_socket
        self._queue = RequestQueue(
            task.predict_rows, task.batch_size, max_queued_rows, _MAX_QUEUED_BODIES * max_body_bytes
        )
        hosts = [*LOOPBACK_HOSTS, *map(format_host, [host, *allowed_hosts])]
        app = create_app(task, self._queue, hosts, max_body_bytes)
        self._uvicorn = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        # Connections now wait in the backlog until `serve_requests` accepts them.
        server_socket.listen()

    def serve_requests(self) -> None:
        """Serve until `request_shutdown` is called and the requests in flight have finished."""
        errors: list[BaseException] = []

        def run_uvicorn() -> None:
            try:
                self._uvicorn.run([self._socket])
            except BaseException as error:
                errors.append(error)
            finally:
                self._queue.close()

        thread = threading.Thread(target=run_uvicorn, name="uvicorn", daemon=True)
        thread.start()
        self._queue.process_rows()
        thread.join()
        if errors:
            raise errors[0]

    def request_shutdown(self) -> None:
        """Stop accepting connections. Any thread or a signal handler may call this."""
        self._uvicorn.should_exit = True

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Make the first SIGTERM or SIGINT request a shutdown. A second has its usual effect."""

        def restore_handlers() -> None:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

        def handle_signal(*_: object) -> None:
            restore_handlers()
            self.request_shutdown()

        previous_handlers = {
            signal_number: signal.signal(signal_number, handle_signal)
            for signal_number in (signal.SIGTERM, signal.SIGINT)
        }
        try:
            yield
        finally:
            restore_handlers()
