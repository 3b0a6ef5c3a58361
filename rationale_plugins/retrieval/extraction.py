"""Extracts the text of a file with the parser for its suffix."""

import re
from importlib import import_module
from pathlib import Path

from rationale_plugins.common.errors import InputError
from rationale_plugins.retrieval.extracted import ExtractedText

MAX_TEXT_CHARACTERS = 20_000_000
# The module in `parsers` for each suffix, or None if the file is read as it is.
_PARSER_NAMES = {
    ".txt": None,
    ".md": None,
    ".markdown": None,
    ".html": "html",
    ".htm": "html",
    ".pdf": "pdf",
    ".docx": "docx",
}
SUFFIXES = tuple(_PARSER_NAMES)
# PDF and DOCX files may consist mostly of images.
_MAX_FILE_BYTES = {None: 20 << 20, "html": 20 << 20, "pdf": 500 << 20, "docx": 500 << 20}
# A comment that starts a line, as opposed to one that is quoted as code.
_MARKDOWN_COMMENT = re.compile(r"^<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE)


class MissingExtraError(InputError):
    """A parser's library is not installed."""


def extract_text(path: str | Path) -> ExtractedText:
    """Return the text of the file at `path`. The offsets of a citation refer to this text.

    Raise `InputError` with the cause if the file has no readable text, and `OSError` if it cannot
    be opened.
    """
    path = Path(path)
    if (suffix := path.suffix.lower()) not in _PARSER_NAMES:
        raise InputError(f"the suffix must be one of {', '.join(SUFFIXES)}; got {suffix!r}")
    parser_name = _PARSER_NAMES[suffix]
    if path.stat().st_size > (max_bytes := _MAX_FILE_BYTES[parser_name]):
        raise InputError(f"the file exceeds the limit of {max_bytes >> 20} MiB")
    extracted = _run_parser(parser_name, path) if parser_name else _read_plain_text(path)
    if len(extracted.text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"the text exceeds the limit of {MAX_TEXT_CHARACTERS:,} characters")
    if not any(map(str.isalnum, extracted.text)):
        raise InputError(extracted.warning or "the file has no text")
    return extracted


def _read_plain_text(path: Path) -> ExtractedText:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError("the text has NUL characters; save the file as UTF-8")
    if path.suffix.lower() != ".txt":
        # Spaces replace a comment, so that offsets still refer to the file.
        text = _MARKDOWN_COMMENT.sub(lambda match: re.sub(".", " ", match[0]), text)
    return ExtractedText(text)


def _run_parser(parser_name: str, path: Path) -> ExtractedText:
    try:
        parser = import_module(f"rationale_plugins.retrieval.parsers.{parser_name}")
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"reading {path} requires {error.name}, from the extra `documents`: "
            "pip install 'rationale_plugins[documents]'"
        ) from None
    with path.open("rb") as file:
        try:
            return parser.parse_file(file)
        except InputError:
            raise
        except Exception as error:  # The libraries raise many types for a damaged file.
            message = f"not a valid {parser_name.upper()} file: {error!r:.120}"
            raise InputError(message) from None
