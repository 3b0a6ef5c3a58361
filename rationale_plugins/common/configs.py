"""Finds and evaluates training configs, and applies overrides to them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import _jsonnet
from allennlp.common import Params
from allennlp.common.file_utils import cached_path
from allennlp.common.params import _environment_variables, parse_overrides, with_overrides

from rationale_plugins.common.errors import InputError

_DIRECTORY_NAME = "training_configs"
# `settings` is a hidden field that others are computed from, so jsonnet must apply its overrides.
# `merge` follows the same rule as `_flatten_overrides`.
_APPLY_SETTINGS = """
local merge(patch) = {
  [key]:
    local value = patch[key];
    local is_partial = std.isObject(value) && value != {} && !('type' in value);
    if is_partial && key in super && std.isObject(super[key]) then super[key] + merge(value)
    else value
  for key in std.objectFields(patch)
};
local valid_names = std.objectFields(std.get(config, 'settings', {}));
local invalid_names = std.setDiff(std.objectFields(nested + dotted), valid_names);
local result = config + { settings+:: merge(nested) + dotted };
[valid_names, invalid_names, if invalid_names == [] then result]
"""


def get_packaged_directory() -> Path:
    """Return the packaged configs' directory: in the package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    return (package if (package / _DIRECTORY_NAME).is_dir() else package.parent) / _DIRECTORY_NAME


def get_run_name(config: str) -> str:
    """Return `quick/srl` for `training_configs/quick/srl.jsonnet`, else the stem of `config`."""
    components = find_config(config).absolute().with_suffix("").parts
    if _DIRECTORY_NAME in components[:-1]:
        return "/".join(components[-components[::-1].index(_DIRECTORY_NAME) :])
    return Path(config).stem


def find_config(config: str) -> Path:
    """Return the local path of `config`: a file, a URL or the name of a packaged config."""
    if os.path.isfile(config):
        return Path(config)
    if "://" in config:
        return Path(cached_path(config))
    name = config.removeprefix(f"{_DIRECTORY_NAME}/").removesuffix(".jsonnet")
    if (path := get_packaged_directory() / f"{name}.jsonnet").is_file():
        return path
    raise InputError(f"{config} is neither a file nor the name of a packaged config")


def parse_override_argument(overrides: str | Mapping[str, Any]) -> dict[str, Any]:
    """Parse `overrides`, the value of `-o`, to a new dictionary."""
    values = parse_overrides(overrides) if isinstance(overrides, str) else overrides
    if not isinstance(values, Mapping):
        raise InputError(f'-o takes a JSON object, such as {{"model.dropout": 0}}, not {overrides}')
    return dict(values)


def load_config(config: str, overrides: str | Mapping[str, Any] = "") -> Params:
    """Evaluate `config` with the `settings` in `overrides`, and then apply the other overrides."""
    try:
        overrides = parse_override_argument(overrides)
        if not isinstance(nested_settings := overrides.pop("settings", {}), dict):
            raise InputError(f"the override `settings` must be an object; got {nested_settings!r}")
        dotted_settings = {
            key.removeprefix("settings."): overrides.pop(key)
            for key in list(overrides)
            if key.startswith("settings.")
        }
        values = _evaluate_config(find_config(config), nested_settings, dotted_settings)
        return Params(with_overrides(values, _flatten_overrides(values, overrides)))
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{config}: {str(error).strip()}") from None
    except KeyError as error:
        raise InputError(f"{config} has no {error} to override") from None


def load_archived_config(path: str, overrides: str | Mapping[str, Any] = "") -> Params:
    """Read a trained model's config from `path`, and apply `overrides` to it."""
    values, overrides = Params.from_file(path).params, parse_override_argument(overrides)
    if any(key.partition(".")[0] == "settings" for key in overrides):
        raise InputError(
            "`settings` overrides apply only to training; override the parameter itself, "
            "such as model.encoder.precision"
        )
    return Params(with_overrides(values, _flatten_overrides(values, overrides)))


def _flatten_overrides(block: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Rewrite nested objects as dotted keys, so that they merge into `block`.

    An object still replaces its target if it is empty, has a `type`, or is under a dotted key.
    """
    flattened = {}
    for key, value in overrides.items():
        is_partial = isinstance(value, dict) and value and "type" not in value
        if is_partial and isinstance(block.get(key), dict):
            for inner_key, inner_value in _flatten_overrides(block[key], value).items():
                flattened[f"{key}.{inner_key}"] = inner_value
        else:
            flattened[key] = value
    return flattened


def _evaluate_config(
    path: Path, nested_settings: dict[str, Any], dotted_settings: dict[str, Any]
) -> dict[str, Any]:
    """Validate and apply the settings in one evaluation, since each has a fixed cost of 0.1 s."""
    snippet = f"local config = import {json.dumps(str(path.absolute()))};"
    if nested_settings or dotted_settings:
        snippet += f"local nested = {json.dumps(nested_settings)};"
        snippet += f"local dotted = {json.dumps(dotted_settings)};{_APPLY_SETTINGS}"
    else:
        snippet += "[[], [], config]"
    output = _jsonnet.evaluate_snippet(
        "-o", snippet, [str(get_packaged_directory())], ext_vars=_environment_variables()
    )
    valid_names, invalid_names, config = json.loads(output)
    if invalid_names:
        raise InputError(
            f"no setting {invalid_names[0]!r}; it has {', '.join(valid_names) or 'none'}"
        )
    if not isinstance(config, dict):
        raise InputError(f"a config must be an object; got {type(config).__name__}")
    return config
