"""Label videos by clicking, or correct tracks, in the browser."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from functools import partial
from pathlib import Path

from mmvis.base.errors import require_extra
from mmvis.cli.options import add_flag, natural


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis label`."""
    about = "a video, a folder of frames or videos, a label file, or a folder from mmvis track"
    parser.add_argument("source", type=Path, help=about)
    add_flag(parser, "out", type=Path, help="for your edits (default: SOURCE.edits)")
    about = "where the frames of a label file, or the videos of tracks, are now, if not found"
    add_flag(parser, "frames", type=Path, metavar="PATH", help=about)
    add_flag(parser, "model", help="SAM 2.1: a folder or hf://OWNER/REPOSITORY (default: tiny)")
    add_flag(parser, "port", type=natural, help="default: 8642, or any free one")
    add_flag(parser, "no_browser", action="store_true", help="only print the link")


def run(args: Namespace) -> None:
    """Opens the source with its edits, and serves the editor until Ctrl+C."""
    require_extra("label", "The editor", "starlette", "uvicorn", "transformers")
    from mmvis.editor.launch import serve
    from mmvis.editor.project import open_project
    from mmvis.editor.workspace import Workspace
    from mmvis.prompts import DEFAULT_MODEL, load_model

    with (
        open_project(args.source, args.out, args.frames) as project,
        closing(Workspace(project, partial(load_model, args.model or DEFAULT_MODEL))) as workspace,
    ):
        serve(workspace, args.port, not args.no_browser)
