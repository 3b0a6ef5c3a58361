"""The objects that a patched module receives instead of the library that it imports."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NoReturn


class ModuleOverlay:
    """A proxy for `module` that adds or replaces `attributes`."""

    def __init__(self, module: Any, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


@dataclass(frozen=True)
class DeferredImport:
    """A proxy for the object at `dotted_name`. A call or an `isinstance` check imports it."""

    dotted_name: str

    def __getattr__(self, name: str) -> DeferredImport:
        if name.startswith("_"):
            raise AttributeError(name)
        return DeferredImport(f"{self.dotted_name}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return resolve_name(self.dotted_name)(*args, **kwargs)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, resolve_name(self.dotted_name))


class MissingModule:
    """A stub for an absent `package`. Imports and subclassing work; a call raises `message`."""

    def __init__(self, package: str, message: str | None = None) -> None:
        self._package = package
        self._message = message or f"This part of AllenNLP needs {package}, which is not installed."

    def __getattr__(self, name: str) -> MissingModule:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ModuleNotFoundError(self._message, name=self._package)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (type("MissingModule", (), {"__new__": self}),)
