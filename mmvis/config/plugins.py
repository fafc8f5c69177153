"""Builds a user's own parts, which a config names as package.module:Class."""

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, NoReturn, get_type_hints

from mmvis.base.errors import MmvisError, suggestion
from mmvis.config.convert import convert
from mmvis.config.sections import Plugin


def build_plugin(part: Plugin, key: str, needs: tuple[str, ...], **context: object) -> Any:
    """Builds the part at a config's `key`, and checks that it has the members that mmvis `needs`.

    Its constructor gets the part's options, and whichever names of `context` it asks for.
    """
    kind = import_class(part.type, key)
    if inspect.isabstract(kind):
        _refuse_missing(part, key, sorted(kind.__abstractmethods__))
    built = kind(**checked_arguments(kind, part.options, key, context))
    if missing := [name for name in needs if not hasattr(built, name)]:
        _refuse_missing(part, key, missing)
    return built


def _refuse_missing(part: Plugin, key: str, missing: list[str]) -> NoReturn:
    raise MmvisError(
        f"{key}: {part.type} has no {' and no '.join(missing)}. docs/extending.md says what each "
        "kind of part must offer."
    )


def import_class(name: str, key: str) -> Any:
    """Imports package.module:Class from an installed package, or else from the current folder."""
    module_name, _, class_name = name.partition(":")
    if not all(word.isidentifier() for word in (*module_name.split("."), class_name)):
        raise MmvisError(f"{key}.type = {name!r} is not valid. Write package.module:Class.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise MmvisError(f"{key}.type = {name!r}: {_absent(error.name or '', name)}") from None
    if not inspect.isclass(found := getattr(module, class_name, None)):
        classes = [word for word, value in vars(module).items() if inspect.isclass(value)]
        advice = suggestion(class_name, classes) if classes else "It has none at all."
        raise MmvisError(f"{key}.type: {module_name} has no class {class_name}. {advice}")
    return found


def checked_arguments(
    kind: type, options: Mapping[str, object], key: str, context: Mapping[str, object]
) -> dict[str, Any]:
    """Returns the keywords for a constructor, or reports at once all that misfit its signature."""
    parameters, takes_any = _parameters(kind)
    arguments = {name: value for name, value in context.items() if name in parameters}
    free = [name for name in parameters if name not in context]
    faults: list[str] = []
    for name, value in options.items():
        if name in context:
            faults.append(f"{key}.{name} is given by mmvis. Leave it out.")
        elif name in parameters or takes_any:
            arguments[name] = value
            if name in parameters:
                with suppress(TypeError):  # msgspec knows only plain types.
                    hint = parameters[name].annotation
                    arguments[name] = convert(value, hint, f"{key}.{name}", faults.append)
        else:
            advice = suggestion(name, free) if free else "It takes no options."
            faults.append(f"unknown option {key}.{name}. {advice}")
    if any(fault.startswith("unknown") and "Did you mean" not in fault for fault in faults):
        faults.append(f"To drop the keys that {key} inherits, add _delete_=True to it.")
    for name in free:
        if parameters[name].default is inspect.Parameter.empty and name not in options:
            faults.append(f"{key}.{name} is missing. Add it.")
    if faults:
        raise MmvisError(f"The settings do not fit {kind.__name__}:\n  " + "\n  ".join(faults))
    return arguments


def _parameters(kind: type) -> tuple[dict[str, inspect.Parameter], bool]:
    """Returns a constructor's named parameters, and whether it takes any other.

    One that takes **keywords is assumed to hand them on to its base class, if that names any.
    """
    found: dict[str, inspect.Parameter] = {}
    constructors = [vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base)]
    for depth, constructor in enumerate(filter(inspect.isfunction, constructors)):
        _, *parameters = inspect.signature(constructor).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        if not named and constructor.__module__.startswith("torch."):  # nn.Module's
            return found, depth > 0
        hints = hints_of(constructor)
        found = {p.name: p.replace(annotation=hints.get(p.name, Any)) for p in named} | found
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return found, False
    return found, any(map(inspect.isfunction, constructors))


def hints_of(function: object) -> dict[str, Any]:
    """Returns a user's function's type annotations, or none if they cannot be evaluated."""
    try:
        return get_type_hints(function, include_extras=True)
    except NameError:  # imported for type checkers alone
        return {}


def _absent(module: str, name: str) -> str:
    """Explains that a module is missing: the part's own, or one that it imports."""
    if not name.startswith((f"{module}.", f"{module}:")):
        return f"its module imports {module}, which is not installed. Install that."
    package, dot, last = module.rpartition(".")
    places = getattr(sys.modules[package], "__path__", []) if package else None
    near = suggestion(last, [found.name for found in iter_modules(places)])
    advice = f"{near} ".replace("mean ", f"mean {package}{dot}") if near.startswith("Did") else ""
    return (
        f"there is no module {module}. {advice}mmvis looks in the installed packages and in the "
        "current folder."
    )
