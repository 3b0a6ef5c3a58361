"""Terminal logging: only progress bars and this package's messages. Runs keep a full log file."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stdout,
)

_PROGRESS_BAR_DELAY_SECONDS = 3


def is_verbose() -> bool:
    """Return whether one of AllenNLP's environment variables requests its full log."""
    return bool(os.environ.get("ALLENNLP_LOG_LEVEL") or os.environ.get("ALLENNLP_DEBUG"))


def suppress_plugin_log() -> None:
    """Suppress the line that AllenNLP logs for each plugin before a command runs."""
    if not is_verbose():
        logging.getLogger("allennlp.common.plugins").setLevel(logging.WARNING)


@contextmanager
def suppress_library_logs() -> Iterator[None]:
    """Show only errors from other libraries. Restore the logging configuration on exit."""
    if is_verbose():
        yield
        return
    with ExitStack() as cleanup:
        for handler in logging.getLogger().handlers:
            cleanup.callback(handler.setLevel, handler.level)
            handler.setLevel(logging.ERROR)
        # These libraries install handlers. Send their records to the root logger instead.
        for logger in map(logging.getLogger, ("transformers", "huggingface_hub")):
            for name, value in {"handlers": [], "propagate": True}.items():
                cleanup.callback(setattr, logger, name, getattr(logger, name))
                setattr(logger, name, value)
        logging.captureWarnings(True)
        cleanup.callback(logging.captureWarnings, False)
        # A command that loads a model has imported transformers by now.
        if transformers_logging := sys.modules.get("transformers.utils.logging"):
            previous_hook = transformers_logging.set_tqdm_hook(
                lambda tqdm, args, kwargs: tqdm(
                    *args, **kwargs | {"delay": _PROGRESS_BAR_DELAY_SECONDS}
                )
            )
            cleanup.callback(transformers_logging.set_tqdm_hook, previous_hook)
        package_logger = logging.getLogger("rationale_plugins")
        package_logger.addHandler(stderr_handler := logging.StreamHandler(sys.stderr))
        cleanup.callback(package_logger.removeHandler, stderr_handler)
        yield


def suppress_training_log() -> AbstractContextManager:
    """Return a context that discards standard output, to which training copies its log."""
    return nullcontext() if is_verbose() else redirect_stdout(_NullStream())


class _NullStream(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)
