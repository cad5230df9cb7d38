"""Finding a scheme or a quantiser by name: among the built-in ones, then among installed entry points.

A name is only ever a key. Nothing is imported from a path or a module name that a peer gives.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from bitlogit.errors import InputError

Value = bool | int | float | str
Parameters = Mapping[str, Value]
"""A plug-in's own settings, by name."""


def load_plugin(kind: str, name: str, built_in: Mapping[str, str]) -> Any:
    """The object registered as `name` in `built_in` or in the entry-point group `bitlogit.<kind>s`."""
    if name in built_in:
        return resolve_name(built_in[name])
    from importlib.metadata import entry_points

    installed = entry_points(group=f"bitlogit.{kind}s")
    if name not in installed.names:
        known = ", ".join([*built_in, *sorted(installed.names)])
        raise InputError(f"No {kind} named {name!r} is installed here. Choose from {known}.")
    return installed[name].load()


def with_defaults(owner: str, defaults: Parameters, given: Parameters) -> dict[str, Value]:
    """Every parameter that a plug-in declares, each of its default's type. A value may come as text."""
    values = dict(defaults)
    for name, value in given.items():
        if name not in defaults:
            known = f"Choose from {', '.join(defaults)}" if defaults else "It has none"
            raise InputError(f"{owner} has no parameter {name!r}. {known}.")
        import msgspec

        try:
            values[name] = msgspec.convert(value, type(defaults[name]), strict=False)
        except msgspec.ValidationError:
            raise InputError(
                f"The parameter {name} is {value!r}, but must be like {defaults[name]!r}."
            ) from None
    return values
