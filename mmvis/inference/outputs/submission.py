"""The files of a test: the results, the zip that a scoring server takes, and perhaps a pickle."""

import zipfile
import zlib
from contextlib import AbstractContextManager
from pathlib import Path

from mmvis.base.files import atomic_write
from mmvis.base.ownership import Claim, claim
from mmvis.evaluation.results import Results
from mmvis.inference.outputs.pickles import is_tracks_pickle

_MEMBER = "results.json"  # as the servers want it


def json_path(out: Path) -> Path:
    return out if out.suffix == ".json" else out.with_name(f"{out.name}.json")


def claim_results(out: Path, with_pickle: bool) -> AbstractContextManager[Claim]:
    """`out` is the .json file, or a pickle that has one beside it."""
    path = json_path(out)

    def recognise(file: Path) -> bool:
        return _is_zipped(path) and (file.suffix in (".json", ".zip") or is_tracks_pickle(file))

    names = [path.name, path.with_suffix(".zip").name, *([out.name] if with_pickle else [])]
    return claim(out.parent, names, "test", recognise=recognise)


def _is_zipped(path: Path) -> bool:
    """Release 0.1.0 kept no record of results, but always left their exact copy in a zip."""
    try:
        with zipfile.ZipFile(path.with_suffix(".zip")) as archive:
            if archive.namelist() != [_MEMBER]:
                return False
            return (
                not path.exists() or zlib.crc32(path.read_bytes()) == archive.getinfo(_MEMBER).CRC
            )
    except (OSError, zipfile.BadZipFile):
        return False


def write_results(path: Path, results: Results) -> None:
    with atomic_write(path) as file:
        file.writelines(results.json_pieces())


def write_submission(outputs: Claim, path: Path, results: Results) -> Path:
    """Write the .json file and its zip, which is returned."""
    with outputs.writing(path.name) as draft:
        write_results(draft, results)
    submission = path.with_suffix(".zip")
    with (
        outputs.writing(submission.name) as draft,
        atomic_write(draft) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.write(path, _MEMBER)
    return submission
