"""Writes the text of job scripts. Whatever comes from the user is quoted for the shell."""

import os
import re
import shlex
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

from mmvis.base.errors import Unfinished
from mmvis.base.paths import cache_dir
from mmvis.cluster.sites import Request

TRAIN_SCRIPT, TEST_SCRIPT, CONFIG = "train.sh", "test.sh", "config.json"
TRACK_SCRIPT = "track.sh"

_SECONDS_TO_TEST = 900


def train_script(
    request: Request, folder: Path, validate: bool, stage: bool, chained: bool = False
) -> str:
    """Returns a job that trains, and tests once training ends."""
    command = f'train "$job/{CONFIG}"'
    if validate:
        command += " --validate"
    if stage:
        command += f' --stage_dir "{request.site.scratch}"'
    if chained:
        return _chained(request, folder, command, f'bash "$job/{TEST_SCRIPT}"')
    testing = f"""if ((limit - SECONDS < {min(_SECONDS_TO_TEST, request.seconds // 2)})); then
    follow_up {TEST_SCRIPT}
else
    exec bash "$job/{TEST_SCRIPT}"
fi
"""
    return _self_queueing(request, folder, command, TRAIN_SCRIPT) + testing


def track_script(request: Request, folder: Path, words: Sequence[str], chained: bool) -> str:
    """Returns a job that runs `mmvis track` with these `words` as its arguments."""
    command = " ".join(["track", *map(_quote, words)])
    if chained:
        return _chained(request, folder, command, "true")
    return _self_queueing(request, folder, command, TRACK_SCRIPT)


def test_script(request: Request, folder: Path) -> str:
    """Returns a job that tests the run's last checkpoint."""
    return f'{_preamble(request, folder)}\nmmvis test "$job/{CONFIG}" "$job/../latest.pth"\n'


def _self_queueing(request: Request, folder: Path, command: str, name: str) -> str:
    """Returns the script `name`, which queues itself again while its command is unfinished.

    Lines that are appended to it run only once the command has succeeded.
    """
    return f"""{_preamble(request, folder)}
follow_up() {{
    cd "$job" && {request.fill(request.site.follow_up)} "$1" && return
    echo "This node cannot queue the next job. Run mmvis submit again, with --jobs N." >&2
    return 1
}}
{_time_limited(request, command)}
if [[ ! $ended ]] && ((status == {Unfinished.status})); then  # saved after some progress
    follow_up {name}
    exit
elif [[ $ended ]] || ((status != 0)); then  # cancelled, crashed, or without progress
    exit $status
fi
"""


def _chained(request: Request, folder: Path, command: str, afterwards: str) -> str:
    """Returns a job of which several are queued at once, each after the last.

    The one in which the command succeeds also runs the shell line `afterwards`. The one that ends
    the run leaves a file that tells the others to exit.
    """
    return f"""{_preamble(request, folder)}
over="$job/.over-{uuid.uuid4().hex[:8]}"
[[ -e $over ]] && exit
{_time_limited(request, command)}
if [[ ! $ended ]]; then
    ((status == {Unfinished.status})) && exit $status  # saved after some progress
    if ((status == 0)); then
        {afterwards}
        status=$?
        [[ $ended ]] && exit $status  # The next job does that again.
    fi
fi
touch "$over"
exit $status
"""


def _time_limited(request: Request, command: str) -> str:
    """Returns the lines that run an mmvis command until the wall time, and set $status."""
    return f"""limit={request.seconds}
trap : USR1                 # a warning: the command saves, and goes on in the next job
trap 'ended=1' TERM USR2    # a cancelled job has no successor

mmvis {command} --time_limit $((limit - SECONDS))
status=$?
"""


def _preamble(request: Request, folder: Path) -> str:
    """Returns the directives and the setup that every script starts with."""
    site = request.site
    directives = [line for line in site.directives if request.group or "{group}" not in line]
    variables = _variables()
    command = f'{_quote(sys.executable)} -m mmvis "$@"'
    if request.nodes > 1:  # mpirun does not hand its environment to other nodes.
        handed_on = " ".join(f'{name}="${name}"' for name in variables)
        command = f"{request.fill(site.launcher)} env {handed_on} {command}"
    else:
        command += f" --gpus {request.gpus}"
    lines = [
        "#!/bin/bash",
        *map(request.fill, directives),
        "",
        *map(request.fill, site.setup),
        *map(request.fill, site.launcher_setup if request.nodes > 1 else []),
        f"cd {_quote(Path.cwd())} || exit",
        f"job={_quote(folder)}",
        *(f"export {name}={_quote(value)}" for name, value in variables.items()),
        f"mmvis() {{ {command}; }}",
    ]
    return "\n".join(lines) + "\n"


def _variables() -> dict[str, Path | str]:
    """Returns the variables by which a job finds the downloads and modules that `submit` found.

    PBS and Grid Engine start a job without the submitting shell's environment.
    """
    from huggingface_hub.constants import HF_HUB_CACHE  # It follows HF_HOME.

    variables: dict[str, Path | str] = {
        "MMVIS_CACHE": cache_dir().absolute(),
        "HF_HUB_CACHE": Path(HF_HUB_CACHE).absolute(),
    }
    if modules := os.environ.get("PYTHONPATH"):
        variables["PYTHONPATH"] = modules
    return variables


def _quote(path: Path | str) -> str:
    """Quotes a word for bash, with escapes for line breaks and for bytes that are not UTF-8.

    Grid Engine reads a directive wherever a line starts like one, even within quotes.
    """

    def escaped(found: re.Match[str]) -> str:
        return f"'$'\\x{os.fsencode(found[0]).hex()}''"

    return re.sub("[\n\udc80-\udcff]", escaped, shlex.quote(str(path)))
