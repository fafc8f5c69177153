"""Configures Sphinx, which `make docs` runs on the whole checkout, so that links to files hold.

The pages stay plain Markdown. What only the site has is appended to them as they are read: the
navigation from docs/index.md, and the reference from the help texts and docstrings.
"""

import inspect
import os
import posixpath
import re
from argparse import SUPPRESS
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
from sphinx.application import Sphinx

import mmvis
from mmvis.cli import build_parsers
from mmvis.config.convert import fields_of, is_section
from mmvis.config.schema import Config, QueryConfig, RcnnConfig
from mmvis.config.sections import Plugin

project = html_title = "mmvis"
release = mmvis.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "docs/**.md"]
exclude_patterns = [".*", "build", "work_dirs", "data/[!R]*"]  # Sphinx would walk through these.
myst_heading_anchors = 4
myst_enable_extensions = ["deflist"]
smartquotes = False  # It would turn the hyphens of a flag into a dash.
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
html_theme = "furo"
html_show_copyright = html_copy_source = False

# The public names in their order. All others follow, as the types for parts of one's own.
TOPICS = {
    "Tracking": "load_model Model Stream TrackedFrame TrackedObject columns",
    "Tracks and measures": "load_tracks VideoTracks measure Measures",
    "Linking any detections": "new_tracker Tracker FrameDetections",
    "Training and scoring": "load_config train finetune evaluate Scores MmvisError",
}
# These classes have further methods that serve only mmvis itself.
MEMBERS = {
    "VideoTracks": "table, masks",
    "FrameDetections": "from_boxes",
    "Network": "losses, detect",
    "Augmentation": "__call__",
}


def navigation() -> Iterator[str]:
    """Yields a section of the sidebar for each list of links in docs/index.md."""
    yield "```{toctree}\n:hidden:\ndocs/index\n```"
    for section in Path(__file__).with_name("index.md").read_text().split("\n## ")[1:]:
        links = re.findall(r"\[(.+)\]\((.+)\.md\)", section)
        pages = "\n".join(f"{title} <{posixpath.normpath(f'docs/{x}')}>" for title, x in links)
        yield f"```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n{pages}\n```"


def commands() -> Iterator[str]:
    """Yields each command's help."""
    os.environ["COLUMNS"] = "88"
    for name, parser in build_parsers()[1].items():
        usage = parser.format_usage()
        yield from (f"## {name}", markdown(parser.description), f"```text\n{usage}```")
        formatter = parser.formatter_class(prog=name)
        for action in sorted(parser._actions, key=lambda x: bool(x.option_strings)):
            if action.help != SUPPRESS and action.dest != "help":
                about = markdown(formatter._expand_help(action)).removesuffix(".")
                yield f"`{formatter._format_action_invocation(action)}`\n: {about}."
        yield re.sub(r"(?m)(?<=\n\n)([A-Z][a-z ]+):$", r"### \1", markdown(parser.epilog))


def markdown(text: str | None) -> str:
    """Marks the flags in a help text as code, and hides what Markdown would take for markup."""
    return re.sub(r"(?<![\w-])--[a-z][\w-]*", r"`\g<0>`", re.sub(r"[*<]", r"\\\g<0>", text or ""))


def config_keys() -> Iterator[str]:
    """Yields the keys that all models share, and then those of each model."""
    of_model = inspect.get_annotations(RcnnConfig)
    shared = [x for x in sections_in(Config, "") if x[1].partition(".")[0] not in of_model]
    yield from ("## Keys of all models", *keys_of(shared))
    for title, family in ("MaskTrack R-CNN", RcnnConfig), ("VidEoMT", QueryConfig):
        own = [x for x in sections_in(family, "") if x[1].partition(".")[0] in of_model]
        yield from (f"## Keys of {title}", *keys_of(own))


def sections_in(hint: Any, key: str) -> Iterator[tuple[Any, str]]:
    """Yields each kind of section in a type, with its dotted key. Plug-ins have their own page."""
    if is_section(hint) and not issubclass(hint, Plugin):
        yield hint, key
        for name, field in fields_of(hint).items():
            yield from sections_in(field.type, f"{key}.{name}".lstrip("."))
    else:
        for inner in get_args(hint):
            yield from sections_in(inner, key)


def keys_of(sections: list[tuple[Any, str]]) -> Iterator[str]:
    """Yields each kind of section once, with the meanings that its docstring gives its keys."""
    for kind in dict(sections):
        first, *others = (key for other, key in sections if other is kind)
        about, _, listed = (inspect.getdoc(kind) or "").partition("\nAttributes:")
        meanings = dict(re.findall(r"\n    (\w+): (.+(?:\n {8}.+)*)", listed))
        yield from (f"### {first or 'The top level'}", about)
        yield from (f"`{key}` has the same keys." for key in others)
        for name, field in fields_of(kind).items():
            if name in inspect.get_annotations(kind):  # A key without a meaning fails the build.
                yield f"`{name}`{values_of(field)}\n: {' '.join(meanings[name].split())}"


def values_of(field: msgspec.structs.FieldInfo) -> str:
    """Returns a key's choices and its default, if it has any."""
    kinds = (field.type, *get_args(field.type))
    choices = [f"`{x!r}`" for kind in kinds if get_origin(kind) is Literal for x in get_args(kind)]
    notes = [" or ".join(choices)] if choices else []
    if field.default is not msgspec.NODEFAULT:
        notes.append(f"default: `{field.default!r}`")
    return f" ({'; '.join(notes)})" if notes else ""


def python_api() -> Iterator[str]:
    """Yields a directive of autodoc for each public name."""
    others = set(mmvis.__all__) - set(" ".join(TOPICS.values()).split())
    for topic, names in (TOPICS | {"Parts of your own": " ".join(sorted(others))}).items():
        yield f"## {topic}"
        for name in names.split():
            value, directive = getattr(mmvis, name), f"autofunction:: mmvis.{name}"
            if inspect.isclass(value):
                own = [x for x, member in vars(value).items() if is_method(member) and x[0] != "_"]
                members = MEMBERS.get(name, ", ".join(own))
                signature = "" if "Args:" in (value.__doc__ or "") else "()"
                directive = f"autoclass:: mmvis.{name}{signature}"
                directive += f"\n   :members: {members}" if members else ""
            yield f"```{{eval-rst}}\n.. {directive}\n```"


def is_method(member: object) -> bool:
    """Tells a method or a property from a field, which its class's docstring describes."""
    return inspect.isfunction(member) or isinstance(member, property | cached_property)


APPENDED = {
    "README": navigation,
    "docs/reference/commands": commands,
    "docs/reference/config": config_keys,
    "docs/reference/python": python_api,
}


def append(app: Sphinx, page: str, source: list[str]) -> None:
    """Adds the generated part to a page, and drops its links to folders, which the site lacks."""
    folder = Path(app.srcdir, page).parent
    source[0] = re.sub(
        r"\[([^][]+)\]\(([\w./-]+)\)",
        lambda x: x[1] if (folder / x[2]).is_dir() else x[0],
        source[0],
    )
    if page in APPENDED:
        source[0] = "\n\n".join([source[0], *APPENDED[page]()])


def setup(app: Sphinx) -> None:
    """Has Sphinx call `append` for each page."""
    app.connect("source-read", append)
