"""Mapping from the column names of a user's file to roles, such as `query` and `label`."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from typing import Any

from rationale_plugins.common.errors import InputError
from rationale_plugins.formats.spelling import find_intended_name

# The default column names of each role. The role's own name is first and takes precedence.
SELECTION_ALIASES = {
    "id": ("id",),
    "query": ("query", "claim", "question", "hypothesis", "statement"),
    "document": ("document", "documents", "text", "passage", "context", "review", "premise"),
    "label": ("label", "class", "sentiment", "verdict"),
    "evidence": ("evidence", "rationale"),
}
QUESTION_ALIASES = {
    "id": ("id", "qid"),
    "question": ("question", "query"),
    "context": ("context", "passage", "text", "document", "paragraph"),
    "answers": ("answers", "answer", "answers.text"),
    "answer_start": ("answer_start", "answers.answer_start"),
    "is_impossible": ("is_impossible",),
    "explain": ("explain",),
}
RESPONSE_ALIASES = {
    "id": ("id",),
    "question": ("question", "user_input", "query", "input"),
    "response": ("response", "actual_output", "answer"),
    "document": (
        *("document", "documents", "retrieved_contexts", "retrieval_context", "contexts"),
        *("passages", "context"),
    ),
    "label": ("label", "verdict"),
    "spans": ("spans",),
}
# Columns that match one role but are not ambiguous. A claim from a generated answer is often stored
# with the question that it answers, and DeepEval's `context` is ideal rather than retrieved.
_ORDERED_ALIASES = (["claim", "question"], ["retrieval_context", "context"])
_REQUIRED_ROLES = {"document", "question", "context", "response"}
TEXT_ROLES = {"query", *_REQUIRED_ROLES}
_CONTEXT_ROLES = {"document", "context"}
# These roles hold a row's own text, or refer to a position in it.
_CONTEXT_DEPENDENT_ROLES = {*_CONTEXT_ROLES, "evidence", "answer_start", "explain"}
# Training succeeds without these roles, so a misspelled column name would go unnoticed.
_SPELL_CHECKED_ROLES = {"query", "evidence"}
_IRREGULAR_PLURALS = {"query": "queries", "hypothesis": "hypotheses", "class": "classes"}


def normalize_column_name(name: str) -> str:
    """Lowercase `name`, strip it, and replace its inner whitespace with underscores."""
    return "_".join(name.lower().split())


def _inflect_aliases(aliases: Collection[str]) -> list[str]:
    """Return the plural and the `_text` form of each alias: "claims" and "claim_text"."""
    if "id" in aliases:  # A column named "ids" usually contains token ids.
        return []
    plurals = [_IRREGULAR_PLURALS.get(alias, f"{alias}s") for alias in aliases]
    return [*plurals, *(f"{alias}_text" for alias in aliases)]


@dataclass(frozen=True, eq=False)
class Columns:
    """Resolves column names to roles.

    `default_aliases` has the default names of each role. `user_columns` overrides them by role;
    an empty name disables the role. The user's column may be absent for the roles in `optional`.
    With `uses_retrieval`, a row needs a query, and its document or context is read as empty.
    """

    default_aliases: Mapping[str, tuple[str, ...]]
    user_columns: Mapping[str, str] = field(default_factory=dict)
    optional: Collection[str] = ()
    uses_retrieval: bool = False

    def __post_init__(self) -> None:
        for role in self.user_columns:
            if role not in self.default_aliases:
                raise InputError(
                    f"the column role must be one of {', '.join(self.default_aliases)}; "
                    f"got {role!r}"
                )

    @property
    def required_roles(self) -> list[str]:
        """The roles for which a row must have a column."""
        roles = TEXT_ROLES - _CONTEXT_ROLES if self.uses_retrieval else _REQUIRED_ROLES
        if "response" in self.default_aliases:
            roles = roles - {"question"}
        return [role for role in self.default_aliases if role in roles]

    def count_matches(self, names: Iterable[str], inflected: bool = False) -> int:
        """Count the distinct `names` that have a role. With `inflected`, plurals also count."""
        aliases = [
            alias for role_aliases in self.default_aliases.values() for alias in role_aliases
        ]
        if inflected:
            aliases += chain.from_iterable(map(_inflect_aliases, self.default_aliases.values()))
        aliases += map(normalize_column_name, filter(None, self.user_columns.values()))
        return len(set(aliases).intersection(map(normalize_column_name, names)))

    def has_required_roles(self, names: Iterable[str]) -> bool:
        """Return whether `names` include a column for each required role."""
        name_by_key = {normalize_column_name(name): name for name in names}
        return all(self._match_keys(role, name_by_key) for role in self.required_roles)

    def split_row(self, row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the values of `row` by role, and its remaining values by column name."""
        roles = self.resolve_roles(tuple(row))
        extra = {name: value for name, value in row.items() if name not in roles.values()}
        values = {role: row[name] for role, name in roles.items()}
        if self.uses_retrieval:
            values |= dict.fromkeys(_CONTEXT_ROLES.intersection(self.default_aliases), "")
        return values, extra

    @lru_cache(64)  # noqa: B019
    def resolve_roles(self, names: tuple[str, ...]) -> dict[str, str]:
        """Return the item of `names` for each role that has a column.

        Raise `InputError` if a required column is missing, or a name is ambiguous or misspelled.
        """
        name_by_key: dict[str, str] = {}
        for name in map(str, names):
            if normalize_column_name(name) in name_by_key:
                raise InputError(f"two fields are named {normalize_column_name(name)!r}")
            name_by_key[normalize_column_name(name)] = name
        roles = {}
        for role in self.default_aliases:
            if self.uses_retrieval and role in _CONTEXT_DEPENDENT_ROLES:
                continue
            user_column = self.user_columns.get(role)
            keys = self._match_keys(role, name_by_key)
            if len(keys) > 1 and keys[0] != role and keys not in _ORDERED_ALIASES:
                candidates = " and ".join(repr(name_by_key[key]) for key in keys)
                raise InputError(
                    f"{candidates} could each be the {role}; choose with --column {role}=NAME"
                )
            if keys:
                roles[role] = name_by_key[keys[0]]
            elif role in self.required_roles or (user_column and role not in self.optional):
                raise InputError(
                    f"the row has no {user_column or role!r} field (its fields: "
                    f"{', '.join(name_by_key.values()) or 'none'}); "
                    f"name another with --column {role}=NAME"
                    + (", or predict with --documents DIRECTORY" if role in _CONTEXT_ROLES else "")
                )
        return roles

    def _match_keys(self, role: str, name_by_key: Mapping[str, str]) -> list[str]:
        """Return the keys of the columns that match `role`, in order of precedence."""
        reserved_keys = set(map(normalize_column_name, self.user_columns.values()))
        free_keys = [key for key in name_by_key if key not in reserved_keys]
        user_column = self.user_columns.get(role)
        if user_column is None:
            return self._match_default_keys(role, {key: name_by_key[key] for key in free_keys})
        if not user_column:
            return []
        if normalize_column_name(user_column) in name_by_key:
            return [normalize_column_name(user_column)]
        # An archive stores its training columns, and also accepts each role's own name.
        if role not in free_keys:
            return []
        free_keys.remove(role)
        if similar_keys := get_close_matches(
            normalize_column_name(user_column), free_keys, 1, 0.75
        ):
            raise InputError(
                f"the row has no {user_column!r} field, and its {role} could be "
                f"{name_by_key[similar_keys[0]]!r} or {name_by_key[role]!r}; "
                f"choose with --column {role}=NAME"
            )
        return [role]

    def _match_default_keys(self, role: str, name_by_key: Mapping[str, str]) -> list[str]:
        inflections = _inflect_aliases(self.default_aliases[role])
        for aliases in (self.default_aliases[role], inflections):
            if keys := [alias for alias in aliases if alias in name_by_key]:
                return keys
        if role in _SPELL_CHECKED_ROLES:
            for key, name in name_by_key.items():
                if intended := find_intended_name(key, [*self.default_aliases[role], *inflections]):
                    raise InputError(
                        f"the column {name!r} may be a misspelling of {intended!r}; read it with "
                        f'--column "{role}={name}", or ignore it with --column {role}='
                    )
        return []
