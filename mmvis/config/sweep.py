"""Expands `--sweep KEY=A,B` into the options and the folder of each run."""

import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.config.loader import parse_option
from mmvis.config.sections import plain

_LONGEST_NAME = 60  # letters


def combinations(sweeps: Sequence[str]) -> list[tuple[str, ...]]:
    """Returns each run's options as KEY=VALUE. The last of the `sweeps` changes fastest."""
    return list(product(*map(_options, sweeps)))


def folder_of(options: Sequence[str]) -> Path:
    """Returns the folder for the seeds of one setting, as in optimizer.lr=0.01/total_epochs=24.

    It depends on these values alone, so that a sweep can gain values, or list them in another
    order, and still find its runs. A name that loses letters gets a checksum to stay distinct.
    """
    folder = Path()
    for key, value in sorted(x for x in map(parse_option, options) if x[0] != "seed"):
        exact = f"{key}={plain(value)}"
        name = re.sub(r"[^\w.=+-]+", "_", exact, flags=re.ASCII)[:_LONGEST_NAME]
        checksum = zlib.crc32(ascii(exact).encode())
        folder /= name if name == exact else f"{name.replace('=_', '=').strip('_')}-{checksum:08x}"
    return folder


def _options(sweep: str) -> Iterator[str]:
    """Splits KEY=A,B into KEY=A and KEY=B. A comma within brackets or quotes splits nothing."""
    key, _, values = sweep.partition("=")
    parts: list[str] = []
    for part in values.split(","):
        parts.append(part)
        if not key or not (value := ",".join(parts).strip()):
            raise MmvisError(f"--sweep {sweep} lacks a key or a value. Write KEY=A,B.")
        if value[0] not in "[({'\"" or parse_option(f"{key}={value}")[1] != value:
            yield f"{key}={value}"
            parts.clear()
    if parts:
        raise MmvisError(
            f"--sweep {sweep}: {value} is no Python value. Close its brackets and quotes, as in "
            "--sweep 'lr_config.step=[8,11],[16,22]'."
        )
