"""Turns a path, a URL or a model's name into a local file of weights. Downloads are cached."""

import difflib
import hashlib
import http.client
import logging
import re
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from mmvis.base.errors import MmvisError, listing, suggestion
from mmvis.base.files import atomic_write, partial_of, sha256_of
from mmvis.base.logs import progress_bar
from mmvis.base.names import entries
from mmvis.base.paths import cache_dir
from mmvis.checkpoint.published import COCO_URL, HUB_FILES, MODELS, PYTORCH_MODELS

log = logging.getLogger(__name__)

DEAD_COCO_URL = (
    "https://s3.ap-northeast-2.amazonaws.com/open-mmlab/mmdetection/models/"
    "mask_rcnn_r50_fpn_1x_20181010-069fa190.pth"
)
_MIRROR = "https://open-mmlab.oss-cn-beijing.aliyuncs.com/mmdetection/models/"
_ZOO = (
    "resnet18", "resnet34", "resnet50", "resnet101", "resnet152",
    "resnext50_32x4d", "resnext101_32x8d", "resnext101_64x4d",
)  # fmt: skip
_HUB_CONFIG = "config.json"  # It names the classes of the weights beside it.
_TIMEOUT = 30
_WAYS = (
    "Give weights as a file, a name from `mmvis models`, a URL, modelzoo://NAME or "
    "hf://OWNER/REPOSITORY."
)


class DownloadError(MmvisError):
    """Reports a failed download, to which `fetch` adds its caller's advice."""


def fetch(source: str, otherwise: str = "") -> Path:
    """Returns the local file for `source`, and downloads it if need be.

    `otherwise` tells the user how to go on if the download fails.
    """
    # A user's own file, or run, is never passed over for a model of the same name.
    local = [Path(source), *(Path(source, name) for name in ("latest.pth", *HUB_FILES))]
    if source in MODELS and not any(path.is_file() for path in local):
        source = MODELS[source].source
    scheme, _, name = source.partition("://")
    if source == DEAD_COCO_URL:
        log.warning(
            "Using torchvision's COCO weights, %s, in place of %s. A file of that name was "
            "still offered in 2021 under %s. If you have it, give it as --load_from.",
            COCO_URL,
            source,
            _MIRROR,
        )
        source = COCO_URL
    try:
        if scheme in ("http", "https"):
            return _download(source)
        if scheme in ("modelzoo", "torchvision"):
            return _download(_zoo_url(name))
        if scheme == "hf":
            return _from_hub(name)
    except DownloadError as error:
        raise MmvisError(f"{error} {otherwise}".strip()) from None
    if (path := Path(source).expanduser()).is_dir():
        return _weights_in(path)
    if not path.is_file():
        raise MmvisError(_not_found(path))
    return path


def _weights_in(folder: Path) -> Path:
    """Returns the weights of a folder such as `save_pretrained` or `snapshot_download` writes."""
    if (folder / "latest.pth").is_file():
        raise MmvisError(f"{folder} is a run's folder. Did you mean {folder / 'latest.pth'}?")
    for name in HUB_FILES:
        if (folder / name).is_file():
            return folder / name
        if (folder / f"{name}.index.json").is_file():
            raise MmvisError(
                f"{folder} holds weights in shards. Save them as one file, with "
                "save_pretrained(FOLDER, max_shard_size='100GB')."
            )
    files = [path for path in entries(folder) if path.suffix in (".safetensors", ".pth", ".pt")]
    if not files:
        raise MmvisError(f"{folder} is a folder without a file of weights. {_WAYS}")
    if len(files) > 1:
        names = listing(path.name for path in files)
        raise MmvisError(f"{folder} holds several files of weights: {names}. Give one of them.")
    return files[0]


def _not_found(path: Path) -> str:
    if not path.exists() and difflib.get_close_matches(str(path), MODELS):
        return f"There is no file or model {path}. {suggestion(str(path), MODELS)}"
    return f"There is no file {path}. {_WAYS}"


def _zoo_url(name: str) -> str:
    from torchvision.models import get_model_weights

    if name not in _ZOO:
        raise MmvisError(f"There is no modelzoo://{name}. {suggestion(name, _ZOO)}")
    return str(get_model_weights(name)["IMAGENET1K_V1"].url)


def _download(url: str) -> Path:
    name = PurePosixPath(urlsplit(url).path).name
    path = cache_dir() / "weights" / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{name}"
    hashed = re.search(r"-([0-9a-f]{8,})\.", name) if url.startswith(PYTORCH_MODELS) else None
    expected = hashed[1] if hashed else ""
    if path.is_file():
        if not expected or sha256_of(path).startswith(expected):
            return path
        log.warning("%s does not have its hash %s. Downloading it again.", path, expected)

    log.info("Downloading %s", url)
    _remove_abandoned(path)
    try:
        with atomic_write(path) as out:
            out.writelines(_stream(url, name, expected))
    except DownloadError as error:
        raise DownloadError(
            f"Cannot download {url}: {error}. Fetch it by hand and save it as {path}, or run "
            "`mmvis fetch` with the model or config, on a node that has a network."
        ) from None
    return path


def _remove_abandoned(path: Path) -> None:
    """Deletes what killed downloads left. Recent files stay: another rank may be writing them."""
    with suppress(OSError):
        for file in path.parent.iterdir():
            if partial_of(file) == path.name and time.time() - file.stat().st_mtime > 10 * _TIMEOUT:
                file.unlink()


def _stream(url: str, title: str, expected_hash: str) -> Iterator[bytes]:
    """Yields a URL's content in chunks, and checks that it is whole and has the expected hash.

    torch.hub's download has no timeout, and takes a cut file or a web page for weights.
    """
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
            if response.headers.get_content_type() == "text/html":
                raise DownloadError("it leads to a web page, not to a file")
            with progress_bar(title, response.length, "B") as bar:
                while chunk := response.read(2**20):
                    digest.update(chunk)
                    bar.update(len(chunk))
                    yield chunk
            if response.length:
                raise DownloadError("the connection broke off")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DownloadError(getattr(error, "reason", error)) from None
    if not digest.hexdigest().startswith(expected_hash):
        raise DownloadError(f"what came does not have the hash {expected_hash}")


def _from_hub(name: str) -> Path:
    """Returns a file of Hugging Face's hub, from the cache if it is there.

    `name` is OWNER/REPOSITORY, with /FILE if that is not the repository's main weights.
    """
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.utils import HFValidationError, validate_repo_id

    parts = name.split("/", 2)
    repository, files = "/".join(parts[:2]), parts[2:] or HUB_FILES
    try:
        validate_repo_id(repository)
    except HFValidationError:
        raise MmvisError(f"hf://{name} is no repository. Write hf://OWNER/REPOSITORY.") from None
    named = any(model.source == f"hf://{repository}" for model in MODELS.values())
    needed = [files[0], _HUB_CONFIG] if named and files[0] == HUB_FILES[0] else [files[0]]
    by_hand = cache_dir() / "weights" / repository
    for file in files:
        cached = try_to_load_from_cache(repository, file)
        for path in [by_hand / file, *([Path(cached)] if isinstance(cached, str) else [])]:
            if path.is_file() and all(path.with_name(other).is_file() for other in needed[1:]):
                return path
    log.info("Downloading hf://%s", name)
    try:
        return _download_from_hub(repository, files, needs_config=_HUB_CONFIG in needed)
    except Exception as error:  # The client raises its own, its HTTP library's and OS errors.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        cause = cause.removesuffix(": None")  # the client's words for a refusal without a reason
        urls = (f"https://huggingface.co/{repository}/resolve/main/{file}" for file in needed)
        raise DownloadError(
            f"Cannot download hf://{name}: {cause}. Where there is a network, fetch "
            f"{' and '.join(urls)} into the folder {(by_hand / files[0]).parent}. On a cluster, "
            f"you can instead run `mmvis fetch hf://{name}` on a login node."
        ) from None


def _download_from_hub(repository: str, files: Sequence[str], needs_config: bool) -> Path:
    """Downloads the first of the files that the repository has.

    config.json is downloaded before it, so that weights in the cache never lack their classes.
    """
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def download(file: str, optional: bool, revision: str | None = None) -> Path | None:
        try:
            return Path(hf_hub_download(repository, file, revision=revision))
        except EntryNotFoundError as error:
            if not optional or isinstance(error, LocalEntryNotFoundError):  # no network
                raise
            return None

    config = download(_HUB_CONFIG, not needs_config) if files[0] == HUB_FILES[0] else None
    revision = config.parent.name if config else None  # The cache has a folder for each.
    return next(path for file in files if (path := download(file, file != files[-1], revision)))
