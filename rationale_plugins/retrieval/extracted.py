"""The text of a file, in the form that every parser returns."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple


class ExtractedText(NamedTuple):
    """A file's `text`, with its headings, lists and tables in Markdown."""

    text: str
    # The offset at which each page starts. Empty if the format has no pages.
    page_offsets: Sequence[int] = ()
    # Describes any content that could not be extracted.
    warning: str | None = None

    def get_page(self, offset: int) -> int | None:
        """Return the number, from 1, of the page that contains `offset`."""
        return bisect_right(self.page_offsets, offset) or None
