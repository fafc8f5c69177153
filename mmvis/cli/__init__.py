"""Runs the `mmvis` command. Each subcommand is a module with `configure(parser)` and `run(args)`.

The first line of its docstring is the summary that `--help` shows, and the rest follows the flags.
Those modules import the heavy parts inside `run`, so that `--help` and `eval` start at once.
"""

import argparse
import atexit
import gc
import glob
import io
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from importlib import import_module

from mmvis import __version__
from mmvis.base.errors import INTERRUPTED, OUTPUT_CLOSED, MmvisError, Unfinished
from mmvis.base.logs import log_to_console
from mmvis.base.names import as_text
from mmvis.base.watching import report_if_watched
from mmvis.cli.argument_checks import require_kinds

# As `mmvis --help` lists the commands: each way in, with its steps in their order.
GROUPS = {
    "Train on YouTube-VIS, here or through a scheduler": "train test eval compare submit",
    "Track a video with no training": "models track show",
    "From your own footage to answers": "label convert check split finetune track measure",
    "Look after weights and machines": "fetch inspect export doctor compile",
}
COMMANDS = tuple(dict.fromkeys(" ".join(GROUPS.values()).split()))

# torch, CUDA and OpenCV say so in errors of their own.
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|insufficient memory", re.I)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, prints any fault as one message, and returns the exit status."""
    # Windows would write to files and pipes in its old code page, which lacks most letters.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # Threads that spin as they wait would be several times slower on cores that are shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    atexit.register(gc.freeze)  # Python would spend half a second on collections as it exits.
    report_if_watched()
    try:
        try:
            _run(_arguments() if argv is None else argv)
        finally:
            print(end="", flush=True)  # A closed pipe shows here, rather than at the exit.
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OUTPUT_CLOSED
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if (fault := _as_fault(error)) is None:
            raise
        if not fault.silent:
            prefix = "" if isinstance(fault, Unfinished) else "error: "
            print(prefix + as_text(fault), file=sys.stderr)
        return fault.status
    return 0


def _arguments() -> list[str]:
    """Returns the process's arguments. Windows' shells leave it to us to expand * and ? in them."""

    def expanded(word: str) -> list[str]:
        pattern = word.replace("[", "[[]")  # Brackets are plain letters there.
        return sorted(glob.glob(pattern)) if {"*", "?"} & set(word) else []  # noqa: PTH207

    words = sys.argv[1:]
    return [x for word in words for x in expanded(word) or [word]] if os.name == "nt" else words


class _Paragraphs(argparse.HelpFormatter):
    """Wraps each paragraph of a help text, and each item of a list, by itself."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        paragraphs = []
        for paragraph in text.split("\n\n"):
            lines = []
            for item in re.split(r"\n(?=- )", paragraph):
                hanging = "  " if item.startswith("- ") else ""
                words = " ".join(item.split())
                lines += textwrap.wrap(
                    words, width, subsequent_indent=hanging, break_on_hyphens=False
                )
            paragraphs.append(textwrap.indent("\n".join(lines), indent))
        return "\n\n".join(paragraphs)


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Returns the parser of `mmvis`, and that of each command by its name."""
    parser = argparse.ArgumentParser(
        prog="mmvis",
        usage="mmvis COMMAND ...",
        epilog="For a command's arguments, run: mmvis COMMAND --help\n"
        "Flags may be spelt with - or _, as in --work-dir or --work_dir.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mmvis {__version__}")
    commands = parser.add_subparsers(
        prog="mmvis", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    for name in COMMANDS:
        module = import_module(f"mmvis.cli.{name}")
        summary, _, notes = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name, description=summary, epilog=notes, formatter_class=_Paragraphs
        )
        command.set_defaults(run=module.run, parser=command)
        module.configure(command)
    parser.description = _overview(commands.choices)
    return parser, commands.choices


def _run(argv: Sequence[str]) -> None:
    parser, _ = build_parsers()
    args = parser.parse_args(argv)
    args.argv = argv
    if "arrange" in args:  # The command has arguments that only their content tells apart.
        args.arrange(args)
    require_kinds(args.parser, args)
    with log_to_console():
        args.run(args)


def _overview(commands: Mapping[str, argparse.ArgumentParser]) -> str:
    lines = ["Find, outline and follow the objects in videos."]
    width = max(shutil.get_terminal_size().columns - 2, 40)
    for title, names in GROUPS.items():
        lines += ["", f"{title}:"]
        for name in names.split():
            about = f"  {name:10}{commands[name].description}"
            lines += textwrap.wrap(about, width, subsequent_indent=" " * 12)
    return "\n".join(lines)


def _as_fault(error: Exception) -> MmvisError | None:
    """Returns the error as a fault that the user can correct, or None if it is a bug."""
    if isinstance(error, MmvisError):
        return error
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        if "CUDA" in str(error):
            return MmvisError(
                "The GPU is out of memory. End other programs on it, or lower data.imgs_per_gpu "
                "(in training), data.frames_per_gpu or img_scale with --cfg-options."
            )
        return MmvisError("Out of memory. Use smaller or fewer inputs, or more memory.")
    return MmvisError(error) if isinstance(error, OSError) else None
