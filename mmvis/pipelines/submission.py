"""The files of a test: the results, the zip that a scoring server takes, and perhaps a pickle."""

import zipfile
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from mmvis.base.files import atomic_write
from mmvis.base.outputs import Claim, claim
from mmvis.evaluation.results import Results

_MEMBER = "results.json"  # as the servers want it


def json_path(out: Path) -> Path:
    return out if out.suffix == ".json" else out.with_name(f"{out.name}.json")


def claim_results(
    out: Path, with_pickle: bool, inputs: Iterable[Path]
) -> AbstractContextManager[Claim]:
    """`out` is the .json file, or a pickle that has one beside it."""
    path = json_path(out)
    names = [path.name, path.with_suffix(".zip").name, *([out.name] if with_pickle else [])]
    return claim(out.parent, names, inputs=inputs)


def write_submission(outputs: Claim, path: Path, results: Results) -> Path:
    """Write the .json file and its zip, which is returned."""
    with outputs.writing(path.name) as draft, atomic_write(draft) as file:
        results.write(file)
    submission = path.with_suffix(".zip")
    with (
        outputs.writing(submission.name) as draft,
        atomic_write(draft) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        member = zipfile.ZipInfo(_MEMBER)  # It has no date, so equal results give equal zips.
        archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return submission
