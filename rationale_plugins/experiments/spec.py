"""The schema of an experiment spec, validated before anything runs. See `docs/analysis.md`."""

import re
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
    field_validator,
    model_validator,
)

from rationale_plugins.analysis import analysis_types
from rationale_plugins.common.errors import InputError, add_error_context

type _Seeds = Annotated[
    list[NonNegativeInt], AfterValidator(lambda seeds: list(dict.fromkeys(seeds)))
]


class _Block(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_null_values(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if value is not None}


class _NamedBlock(_Block):
    name: str
    # The label in tables. The default is `name`.
    title: str = Field(default_factory=lambda values: values.get("name", ""))

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        # It becomes a file name.
        if not re.fullmatch(r"\w[\w-]*", name):
            raise ValueError("must contain only letters, digits, _ and -")
        return name


class TestSetSpec(_NamedBlock):
    """A `file` to predict, with the `overrides` and `flags` for `allennlp predict`."""

    file: str
    overrides: dict[str, Any] = {}
    flags: list[str] = []


class SystemSpec(_NamedBlock):
    """Either a `config` to train, or the name of another system whose `model` to predict with."""

    config: str = ""
    model: str = ""
    # Applied to `config`, or to the archive of `model`. "@name" stands for that system's archive.
    overrides: dict[str, Any] = {}
    seeds: _Seeds = []
    # Training set sizes: the default one (0 is all rows), and further points of a learning curve.
    size: NonNegativeInt = 0
    sizes: list[NonNegativeInt] = []

    @property
    def references(self) -> dict[str, str]:
        """The system name of each "@name" value in `overrides`, by override key."""
        return {
            key: value.removeprefix("@")
            for key, value in self.overrides.items()
            if isinstance(value, str) and value.startswith("@")
        }


class AnalysisSpec(_NamedBlock):
    """A table of the type `kind`. Empty `systems`, `tests` and `seeds` select all of them."""

    kind: str = "scores"
    systems: list[str] = []
    tests: list[str] = []
    seeds: _Seeds = []
    options: dict[str, Any] = {}
    # Percentages, by row and column title.
    published: dict[str, dict[str, float | None]] = {}


class _SpecFile(_Block):
    seeds: Annotated[_Seeds, Field(min_length=1)] = [1]
    tests: Annotated[list[TestSetSpec], Field(min_length=1)]
    systems: Annotated[list[SystemSpec], Field(min_length=1)]
    analyses: list[AnalysisSpec] = []


_BLOCK_TYPES: dict[str, type[_Block]] = {
    "tests": TestSetSpec,
    "systems": SystemSpec,
    "analyses": AnalysisSpec,
}


class ExperimentSpec:
    """The test sets, systems and analyses of a spec by name, with every default filled in.

    `values` is the evaluated jsonnet file. An invalid key raises an `InputError` that names it.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        try:
            spec_file = _SpecFile.model_validate(values)
        except ValidationError as error:
            raise InputError(_format_validation_error(error)) from None
        self.tests = _index_by_name("tests", spec_file.tests)
        self.systems = _index_by_name("systems", spec_file.systems)
        self.analyses = _index_by_name(
            "analyses", spec_file.analyses or [AnalysisSpec(name="scores")]
        )
        self._validate_dependencies()
        for system in self.systems.values():
            trained_system = self.systems[system.model or system.name]
            system.seeds = system.seeds or trained_system.seeds or spec_file.seeds
        for analysis in self.analyses.values():
            analysis.systems = analysis.systems or list(self.systems)
            analysis.tests = analysis.tests or list(self.tests)
            with add_error_context(f"analysis {analysis.name!r}"):
                self._validate_analysis(analysis)

    def _validate_dependencies(self) -> None:
        sorter = TopologicalSorter[str]()
        for system in self.systems.values():
            with add_error_context(f"system {system.name!r}"):
                if bool(system.config) == bool(system.model):
                    raise InputError("exactly one of 'config' and 'model' is required")
                if system.model and system.references:
                    raise InputError("\"@name\" in 'overrides' requires 'config', not 'model'")
                for name in [system.model] if system.model else system.references.values():
                    if name not in self.systems or not self.systems[name].config:
                        raise InputError(f"{name!r} is not the name of a system with a 'config'")
                    sorter.add(system.name, name)
        try:
            sorter.prepare()
        except CycleError as error:
            raise InputError(f"systems: dependency cycle {' -> '.join(error.args[1])}") from None

    def _validate_analysis(self, analysis: AnalysisSpec) -> None:
        analysis_types.validate_analysis(analysis.kind, analysis.options, len(analysis.tests))
        for key, names, blocks in (
            ("systems", analysis.systems, self.systems),
            ("tests", analysis.tests, self.tests),
        ):
            if unknown_names := [name for name in names if name not in blocks]:
                raise InputError(f"{key}: {unknown_names[0]!r} is not one of {', '.join(blocks)}")
            # Runs with equal titles would be averaged as seeds.
            titles = [blocks[name].title for name in names]
            if duplicates := [title for title in titles if titles.count(title) > 1]:
                raise InputError(f"{key}: duplicate title {duplicates[0]!r}")
        for name in analysis.systems:
            if analysis.seeds and set(analysis.seeds).isdisjoint(self.systems[name].seeds):
                raise InputError(f"seeds: system {name!r} has none of {analysis.seeds}")


def _index_by_name[Block: _NamedBlock](key: str, blocks: Sequence[Block]) -> dict[str, Block]:
    blocks_by_name: dict[str, Block] = {}
    for index, block in enumerate(blocks):
        if blocks_by_name.setdefault(block.name, block) is not block:
            raise InputError(f"{key}[{index}].name: duplicate name {block.name!r}")
    return blocks_by_name


def _format_validation_error(error: ValidationError) -> str:
    """Describe the first failure in `error`, starting with a key path like `systems[3].seeds`."""
    # A misspelled key also causes a "missing" failure, which is less informative.
    failure = min(error.errors(), key=lambda failure: failure["type"] != "extra_forbidden")
    keys = failure["loc"]
    key_path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]
    if failure["type"] == "extra_forbidden":
        block_type = _BLOCK_TYPES.get(str(keys[0]), _SpecFile)
        return f"{key_path}: unknown key; the valid keys are {', '.join(block_type.model_fields)}"
    if failure["type"] == "missing":
        return f"{key_path}: this key is required"
    message = failure["msg"].removeprefix("Value error, ")
    return f"{key_path}: {message}; got {failure['input']!r}"
