"""The outcome of updating an index."""

from dataclasses import dataclass

from rationale_plugins.retrieval.files import HIDDEN_ENTRY, UNSUPPORTED_TYPE

# The text names this many of the files that are not documents at all, and every other file.
_MAX_LISTED_NAMES = 20


@dataclass(frozen=True)
class IndexSummary:
    """The state of the index of `directory`. Files are named by their relative path."""

    directory: str
    # The number of files that can be searched.
    document_count: int
    # The number of files that the update parsed, and that it removed from the index.
    parsed_count: int
    removed_count: int
    # The reason for each entry that is not in the index.
    skipped: dict[str, str]
    # For each file that is only partly in the index, what is missing.
    incomplete: dict[str, str]

    def format_problems(self) -> list[str]:
        """Return a line for each reason in `skipped` and `incomplete`, with its file names."""
        lines = []
        for label, reasons in (("not read", self.skipped), ("partly read", self.incomplete)):
            names_by_reason: dict[str, list[str]] = {}
            for name, reason in sorted(reasons.items()):
                # `repr` escapes the characters that a terminal would interpret.
                names_by_reason.setdefault(reason, []).append(repr(name))
            for reason, names in names_by_reason.items():
                omitted_count = len(names) - _MAX_LISTED_NAMES
                if omitted_count > 0 and reason in (UNSUPPORTED_TYPE, HIDDEN_ENTRY):
                    names[_MAX_LISTED_NAMES:] = [f"and {omitted_count:,} more"]
                lines.append(f"{label}: {', '.join(names)} ({reason})")
        return lines

    def __str__(self) -> str:
        changes = f"{self.parsed_count:,} files parsed, {self.removed_count:,} removed"
        heading = f"{self.directory}: {self.document_count:,} documents ({changes})"
        return "\n  ".join([heading, *self.format_problems()])
