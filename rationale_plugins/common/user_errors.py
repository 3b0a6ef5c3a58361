"""Distinguishes errors in a user's input, which get a one-line message, from bugs."""

import re
import traceback
from pathlib import Path

from allennlp.common.checks import ConfigurationError
from allennlp.data.data_loaders.multiprocess_data_loader import WorkerError
from torch.multiprocessing import ProcessRaisedException

from rationale_plugins.common.errors import InputError


def is_user_error(error: Exception) -> bool:
    """Return whether `error` was caused by invalid input or the environment, not by a bug."""
    # AllenNLP raises built-in errors for an invalid override, so the traceback identifies those.
    origin = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    is_in_config = origin.parts[-3:-1] == ("allennlp", "common") and "params" in origin.stem
    is_known = isinstance(error, InputError | ConfigurationError | OSError)
    return is_in_config or is_known or get_worker_message(error) is not None


def get_worker_message(error: Exception) -> str | None:
    """Return the message of the input error that `error` relays from a worker process, if any."""
    if not isinstance(error, WorkerError | ProcessRaisedException):
        return None
    pattern = r"^\s*[\w.]+\.(?:Input|Configuration)Error: (.*)"
    messages = re.findall(pattern, str(error), re.MULTILINE)
    return messages[-1] if messages else None
