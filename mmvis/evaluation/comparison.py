"""Groups training runs by their settings, and tabulates and plots them, for `mmvis compare`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mmvis.base.errors import listing
from mmvis.base.files import atomic_write
from mmvis.base.names import as_text
from mmvis.base.outputs import claim
from mmvis.base.tables import to_csv, to_latex, to_markdown, to_text
from mmvis.config.compare import BOOKKEEPING
from mmvis.drawing.curves import Curves, groups_figure
from mmvis.evaluation.runs import FIGURES, Run, read_runs

log = logging.getLogger(__name__)

RUNS, PLOT = "runs.csv", "runs.png"
TABLES = {"markdown": "groups.md", "latex": "groups.tex", "csv": "groups.csv"}

_MOST_COLUMNS = 3  # of settings. With more, a group is shown by its name.
_OF_A_FAMILY = ("model.", "train_cfg.", "test_cfg.")
_RECORDED = ("training_labels", "step_pairs", "code.")  # Not every run has these.
# For the keys that tell what a file holds: the keys of that file's place.
_PLACES = {
    "training_labels": ("data.train.ann_file", "data.train.img_prefix"),
    "held_out": ("data.test.ann_file", "data.test.img_prefix"),
}

Settings = dict[str, list[object]]  # by dotted key, with a value for each run


def compare(folders: Sequence[Path], out: Path, form: str = "text") -> str:
    """Writes the tables and the plot, and returns the groups' table as text or one of TABLES."""
    runs = read_runs(folders)
    root = Path(os.path.commonpath([run.path.parent for run in runs]))
    table = pd.DataFrame([{"run": as_text(x.path.relative_to(root))} | x.row for x in runs])
    table = table.astype(dict.fromkeys([*FIGURES, "best_AP"], float))
    differing = _differing_settings(runs)
    settings = _group_settings(runs, differing, _held_out(runs, table))
    table["group"] = _group_names(table, settings, root)
    table["seed"] = [run.settings["seed"] for run in runs]
    _warn_of_gaps(table)

    firsts = table.drop_duplicates("group")
    settings = {key: [values[row] for row in firsts.index] for key, values in settings.items()}
    names, figures = {"group": firsts["group"].tolist()}, _figures(table)
    labels = settings if 0 < len(settings) <= _MOST_COLUMNS else names
    cells = {x: list(map(_cell, figures[x], figures[f"{x}_std"])) for x in FIGURES}
    shown = {"n": figures["n"]} | cells
    contents = {"markdown": to_markdown(labels, shown), "latex": to_latex(labels, shown)}
    contents["csv"] = to_csv(names | figures | settings).decode()
    with claim(out, [RUNS, PLOT, *TABLES.values()]) as outputs:
        outputs.write(RUNS, to_csv(table.to_dict("list") | differing))
        for name, content in contents.items():
            outputs.write(TABLES[name], content.encode())
        with outputs.writing(PLOT) as draft, atomic_write(draft) as file:
            groups_figure(_curves(runs, table, labels)).savefig(file, format="png")
    log.info("Wrote the tables and %s to %s", PLOT, out)

    each = {"seed": table["seed"], "steps": table["steps"], "minutes": table["minutes"].map(_cell)}
    each |= {name: (100 * table[name]).map(_cell) for name in ("AP", "HOTA", "best_AP")}
    parts = [to_text({"run": table["run"]}, each), to_text(labels, shown)]
    if len(settings) > _MOST_COLUMNS:  # They get a table with a column for each group.
        by_group = zip(names["group"], zip(*settings.values(), strict=True), strict=True)
        parts.insert(1, to_text({"differing setting": list(settings), **dict(by_group)}, {}))
    return contents.get(form, "\n".join(parts))


def _figures(table: pd.DataFrame) -> dict[str, list[float]]:
    """Returns each group's count of scored runs, and each figure's mean and deviation over them."""
    groups = table.groupby("group", sort=False)
    columns = {"n": groups["AP"].count()}
    for name in FIGURES:
        whole = groups[name].count() == columns["n"]  # Release 0.1.0 gave no HOTA.
        columns[name] = 100 * groups[name].mean().where(whole)
        columns[f"{name}_std"] = 100 * groups[name].std().where(whole)
    return {name: column.tolist() for name, column in columns.items()}


def _curves(runs: Sequence[Run], table: pd.DataFrame, labels: Settings) -> dict[str, list[Curves]]:
    """Returns the curves of each group's scored runs or, until it has some, of all its runs."""
    curves = {}
    for row, (_, group) in enumerate(table.groupby("group", sort=False)):
        words = (f"{key}={values[row]}".removeprefix("group=") for key, values in labels.items())
        scored = group.dropna(subset="AP")
        curves[", ".join(words)] = [
            runs[x].curves for x in (scored if len(scored) else group).index
        ]
    return curves


def _cell(mean: float, deviation: float = float("nan")) -> str:
    if pd.isna(mean):
        return "-"
    return f"{mean:.1f}" if pd.isna(deviation) else f"{mean:.1f} ± {deviation:.1f}"


def _differing_settings(runs: Sequence[Run]) -> Settings:
    """Returns each setting that differs, with each run's value of it or None.

    A key that only some model families or releases have does not differ for that reason alone.
    """
    families = {run.settings.get("model.type") for run in runs}
    optional = (*_RECORDED, *_OF_A_FAMILY) if len(families) > 1 else _RECORDED
    differing: Settings = {}
    for key in dict.fromkeys(key for run in runs for key in run.settings if key != "work_dir"):
        values = compared = [run.settings.get(key) for run in runs]
        if key.startswith(optional):
            compared = [run.settings[key] for run in runs if key in run.settings]
        if any(value != compared[0] for value in compared):
            differing[key] = [str(x) if isinstance(x, list) else x for x in values]
    return differing


def _held_out(runs: Sequence[Run], table: pd.DataFrame) -> list[str | None]:
    """Numbers the sets of videos that the runs were scored on, and warns if those differ.

    A run without scores gets None, and one that did not record its videos "unknown".
    """
    sets: dict[tuple[str, ...], str] = {}  # each with the first run that was scored on it
    for run, name in zip(runs, table["run"], strict=True):
        if run.held_out and sets.setdefault(run.held_out, name) == name and len(sets) > 1:
            (videos, first), *_ = sets.items()
            log.warning(
                "The held-out sets differ, so their scores cannot be compared: %s was scored on "
                "%d videos or pictures and %s on %d, and they have %d in common.",
                *(first, len(videos), name, len(run.held_out), len({*videos} & {*run.held_out})),
            )
    numbers = {videos: f"set {number}" for number, videos in enumerate(sets, 1)}
    labels = pd.Series([numbers.get(run.held_out, "unknown") for run in runs])
    if len(runs) > 1 and len(unknown := table["run"][table["AP"].notna() & (labels == "unknown")]):
        log.warning(
            "An earlier release scored %s, and did not record on which videos. To have that "
            "checked, run mmvis test on each one's latest.pth.",
            listing(unknown),
        )
    return [None if pd.isna(ap) else x for x, ap in zip(labels, table["AP"], strict=True)]


def _group_settings(
    runs: Sequence[Run], differing: Settings, held_out: list[str | None]
) -> Settings:
    """Returns the settings that set groups apart. The place of equal labels is not among them."""
    ignored = ["seed", *BOOKKEEPING]
    sets = set(filter(None, held_out))
    if sets == {"set 1"}:
        ignored += _PLACES["held_out"]
    if "training_labels" not in differing and all("training_labels" in x.settings for x in runs):
        ignored += _PLACES["training_labels"]
    settings = {key: xs for key, xs in differing.items() if not key.startswith(tuple(ignored))}
    for key in [key for key in settings if key.startswith(_RECORDED)]:
        others = {name: values for name, values in settings.items() if name != key}
        if len(set(_rows(others, len(runs)))) == len(set(_rows(settings, len(runs)))):
            settings = others  # They tell the same groups apart.
    if len(sets) > 1:  # A run without scores joins the first with its settings.
        filled = pd.Series(held_out).groupby(_rows(settings, len(runs))).transform("first")
        settings["held_out"] = pd.Series(held_out).fillna(filled).fillna("unknown").tolist()
    return settings


def _rows(settings: Settings, count: int) -> list[str]:
    return [repr([values[row] for values in settings.values()]) for row in range(count)]


def _group_names(table: pd.DataFrame, settings: Settings, root: Path) -> pd.Series:
    """Returns each run's group, named by the folder that has just its runs, or else by those."""

    def name(runs: pd.Series) -> str:
        folder = os.path.commonpath(list(runs))
        within = sum(Path(run).is_relative_to(folder) for run in table["run"])
        return (folder or as_text(root.name)) if within == len(runs) else listing(runs, 2)

    return table["run"].groupby(_rows(settings, len(table))).transform(name)


def _warn_of_gaps(table: pd.DataFrame) -> None:
    """Warns of runs that the means leave out, and of runs that repeat another's seed."""
    if len(unscored := table["run"][table["AP"].isna()]):
        log.warning(
            "The means leave out %s, for lack of final scores. Finish each run, and run mmvis "
            "test on its latest.pth, without --out.",
            listing(unscored),
        )
    scored = table[table["AP"].notna()]
    if len(repeats := scored["run"][scored.duplicated(["group", "seed"], keep=False)]):
        log.warning(
            "%s have the same settings and seed, so their deviation is not that of seeds.",
            listing(repeats),
        )
