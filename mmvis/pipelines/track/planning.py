"""Pairs the footage that a run was given with the videos that its folder has, by their content."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mmvis.base.errors import listing
from mmvis.base.files import move, partial_of
from mmvis.base.groups import grouped
from mmvis.base.locks import remove
from mmvis.base.names import as_text, file_names_for
from mmvis.base.outputs import move_aside, protect_inputs
from mmvis.formats.store import STORE, VideoStore, open_stores
from mmvis.formats.tracks_folder import fingerprints, footage_in_place
from mmvis.pipelines.exports import FORMATS, Exports, path_of
from mmvis.pipelines.sources import location_of, titles_for
from mmvis.structures.video_info import VideoInfo
from mmvis.video.footage import Footage
from mmvis.video.joined import JoinedFiles

log = logging.getLogger(__name__)


class Task(NamedTuple):
    """Names a video of this run: its store as it was planned, and its footage in `find_sources`."""

    store: VideoStore
    copy: int  # the position of its footage among those of the same content


def plan(out: Path, sources: Mapping[str, Sequence[Footage]], exports: Exports) -> list[Task]:
    """Gives every source a store, and moves aside whatever is outdated or in an export's way.

    `sources` are grouped by fingerprint. Copies are tracked once, and the tasks keep their order.
    """
    stores = open_stores(out)
    move_aside(out, sorted({*out.glob(f"{STORE}/*/")} - {store.folder for store in stores}))
    known = dict(_known_stores(sources, stores))
    chosen = {key: _choose_copy(group, known.get(key)) for key, group in sources.items()}
    footage = {key: sources[key][copy] for key, copy in chosen.items()}
    stores = _retire(
        out, stores, [*known.values()], {location_of(x) for y in sources.values() for x in y}
    )

    # A video whose footage is no longer where it was takes the name of its new place.
    moved = {key for key, store in known.items() if _has_moved(store.info, footage[key])}
    renamed = {
        key
        for key in moved
        if Path(known[key].info.source).name != as_text(location_of(footage[key]).name)
    }
    unnamed = [key for key in sources if key in renamed or key not in known]
    taken = {store.info.title for store in stores} - {known[key].info.title for key in renamed}
    titles = titles_for([footage[key] for key in unnamed], taken)
    for key in renamed:  # Their names are freed first, since two videos may have swapped them.
        move_aside(out, _exports_of(known[key]))
        known[key].folder = move(known[key].folder, out / STORE / f"renamed_{key}")
    reserved = ["labels", *(store.name for store in stores)]  # MOTS has a labels.txt of its own.
    names = file_names_for([*reserved, *titles])[len(reserved) :]
    last_id = max((int(store.info.id) for store in stores), default=0)
    for key, title, name in zip(unnamed, titles, names, strict=True):
        if key in renamed:
            _rename(out, known[key], title, name)
        else:
            info = VideoInfo(title, last_id := last_id + 1, status="waiting", is_linked=False)
            known[key] = VideoStore(out / STORE / name, info)

    for key, store in known.items():
        if key in moved or store.info.fingerprint != key:
            _note_footage(store, footage[key], key)
        elif store.info.path != location_of(footage[key]):
            log.info(
                "%s is a copy of %s, which has the tracks.", footage[key].path, store.info.source
            )
    in_the_way = [path for store in known.values() for path in exports.in_the_way(store)]
    protect_inputs(in_the_way, (file for x in footage.values() for file in x.files))
    move_aside(out, in_the_way)
    for leftover in filter(partial_of, list((out / STORE).rglob(".*"))):
        remove(leftover)
    return [Task(known[key], chosen[key]) for key in sources]


def _known_stores(
    sources: Mapping[str, Sequence[Footage]], stores: Sequence[VideoStore]
) -> Iterator[tuple[str, VideoStore]]:
    """Yields the fingerprint and the store of each source that has one."""
    by_content = grouped(stores, lambda store: store.info.fingerprint)
    for key, copies in sources.items() if stores else ():
        if same := next(filter(None, map(by_content.get, fingerprints(copies[0], key))), None):
            places = set(map(location_of, copies))
            yield key, next((store for store in same if store.info.path in places), same[0])


def _choose_copy(copies: Sequence[Footage], store: VideoStore | None) -> int:
    """Picks the copy that was tracked before, or else the first."""
    places = [location_of(footage) for footage in copies]
    chosen = places.index(store.info.path) if store and store.info.path in places else 0
    if others := [x.path for position, x in enumerate(copies) if position != chosen]:
        log.warning(
            "%s is tracked once, though these are copies of it: %s",
            copies[chosen].path,
            listing(others),
        )
    return chosen


def _has_moved(info: VideoInfo, footage: Footage) -> bool:
    if info.path == location_of(footage) and not info.joined:
        return False
    return not any(str(info.fingerprint) in fingerprints(x) for x in footage_in_place(info))


def _retire(
    out: Path, stores: Sequence[VideoStore], found: Sequence[VideoStore], places: set[Path]
) -> list[VideoStore]:
    """Takes out the videos whose footage has changed, or has gone without giving any tracks.

    Returns the others. `found` are those whose content is among the sources at these `places`.
    """
    kept, outdated, changed = [], [], []
    names = {store.name for store in found}
    for store in stores:
        info = store.info
        is_gone = info.status in ("waiting", "failed") and not (info.path and info.path.exists())
        if store.name in names or not (is_gone or info.path in places):
            kept.append(store)
        elif store.parts():
            outdated += [*_exports_of(store), store.folder]
            changed += [] if is_gone else [info.title]
        else:
            outdated += _exports_of(store)
            remove(store.folder)
    if changed:
        log.warning("This footage has changed, and is tracked again: %s", listing(changed))
    move_aside(out, outdated)
    return kept


def _rename(out: Path, store: VideoStore, title: str, name: str) -> None:
    """Gives a video its new title, and its folder the new name."""
    log.info("%s has been renamed to %s, and keeps its tracks.", store.info.title, title)
    store.folder, store.info.title = move(store.folder, out / STORE / name), title


def _note_footage(store: VideoStore, footage: Footage, key: str) -> None:
    store.info.move_to(location_of(footage))
    files = footage.files if isinstance(footage, JoinedFiles) else []
    store.info.fingerprint, store.info.joined = key, [x.resolve().as_uri() for x in files]
    store.save_info()


def _exports_of(store: VideoStore) -> list[Path]:
    return [path for kind in FORMATS if (path := path_of(store, kind)).exists()]
