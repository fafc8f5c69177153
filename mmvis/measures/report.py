"""Writes report.html, which needs no network and no script. What is doubtful comes first."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import pandas

from mmvis.base.errors import counted
from mmvis.base.names import as_text
from mmvis.measures.maps import MOST_TILES
from mmvis.measures.measurer import FILES, Measures
from mmvis.measures.plots import Plots
from mmvis.measures.summary import summary

_MOST_ROWS, _MOST_DOUBTS = 400, 200
_MOST_EMBEDDED = 40 * 2**20  # bytes of plots; the page then shows the files in plots/
_HIDDEN = (
    "first_", "last_", "duration", "frames_found", "share_found", "gaps", "bridged_",
    "entries_in_gaps", "crossings_in_gaps", "immobile_latency", "freezing_latency", "immobile_b",
    "freezing_b", "contact_latency",
)  # fmt: skip
_CAPTIONS = {
    "paths": f"The paths of up to {MOST_TILES} animals. Each starts at a dot, and breaks at gaps.",
    "occupancy": "Where each animal spent its time.",
    "time": "Speed, and the share of the animals' time in bouts and zones.",
    "": "All tracks over the first frame, in its pixels.",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1180px;
  margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0 } h2 { margin-top: 2em; border-bottom: 1px solid #d5dae1 }
nav a { margin-right: 1.2em } a { color: #1559a8 }
#doubts { background: #fff6e0; border-left: 5px solid #e0a010; padding: .3em 1em; margin: 1.5em 0 }
#doubts.none { background: #ecf7ee; border-color: #3d9950 }
#doubts h2 { margin: .4em 0; border: 0 } li { overflow-wrap: anywhere }
figure { margin: 1.5em 0 } img { max-width: 100% } figcaption, .note { color: #5a6472 }
.table { max-height: 30em; overflow: auto; margin: .5em 0 1.5em }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #e6e9ee }
td { white-space: nowrap } th { position: sticky; top: 0; background: #f1f3f6 }
summary { cursor: pointer; font-weight: 600; margin: .6em 0 }
@media print { .table { max-height: none } nav { display: none } figure { break-inside: avoid } }
"""


def report(measures: Measures, plots: Plots, doubts: Sequence[str], methods: str) -> str:
    """Returns the page."""
    room = _MOST_EMBEDDED

    def figure(path: Path, caption: str) -> str:
        nonlocal room
        source = quote(f"plots/{path.relative_to(plots.folder).as_posix()}")
        if (room := room - path.stat().st_size) >= 0:
            source = f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
        text = _text(caption)
        return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'

    sections = {"Totals": _list(summary(measures).splitlines())}
    if measures.groups:
        captions = [
            "Each dot is the mean of the animals in one arena, or in one video without arenas, as "
            "those are not independent. The bars are the dots' mean and standard deviation."
        ]
        captions += ["Each group's speed over time."] * len(plots.of_groups)
        sections["Groups"] = "".join(map(figure, plots.of_groups, captions))
        sections["Groups"] += _table(measures, "groups", is_open=False)
    sections["Videos"] = "".join(
        f"<details{' open' if number < 3 else ''}><summary>{_text(title or 'The table')}</summary>"
        + "".join(figure(path, _CAPTIONS[kind]) for kind, path in paths.items())
        + "</details>"
        for number, (title, paths) in enumerate(plots.of_videos.items())
    )
    note = f'<p class="note">Lengths are in {_text(plots.unit)}, and times in seconds.</p>'
    tables = ("tracks", "zones", "lines", "pairs", "arenas")
    sections["Tables"] = note + "".join(_table(measures, x, x == "tracks") for x in tables)
    sections["Methods"] = f"<p>{_text(methods)}</p>"

    listed = [*doubts[:_MOST_DOUBTS]]
    if more := len(doubts) - len(listed):
        listed.append(f"There are {more} more.")
    found = _list(listed) if listed else "<p>No check has found anything. Watch an overlay too.</p>"
    links = "".join(f'<a href="#{name}">{name}</a>' for name in sections)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>Measures</title><style>{_STYLE}</style>'
        f"<h1>Measures of {counted(len(plots.of_videos), 'video')}</h1><nav>{links}</nav>"
        f'<section id="doubts" class="{"some" if listed else "none"}"><h2>What is doubtful</h2>'
        f"{found}</section>"
        + "".join(f'<h2 id="{name}">{name}</h2>{content}\n' for name, content in sections.items())
        + "</html>\n"
    )


def _text(text: str) -> str:
    return escape(as_text(text))


def _list(lines: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(line)}</li>' for line in lines)}</ul>"


def _table(measures: Measures, name: str, is_open: bool) -> str:
    """Shows the main columns of a table's first rows."""
    columns = getattr(measures, name)
    if not (count := len(next(iter(columns.values()), []))):
        return ""
    hidden = _HIDDEN if name == "groups" else (*_HIDDEN, "unit")  # Each group measure has its own.
    shown = {
        k.replace("_", " "): x[:_MOST_ROWS] for k, x in columns.items() if not k.startswith(hidden)
    }
    table = pandas.DataFrame(shown).dropna(axis=1, how="all")
    html = table.to_html(index=False, border=0, na_rep="", float_format=_number)
    part = f"the first {_MOST_ROWS} of " if count > _MOST_ROWS else ""
    return (
        f"<details{' open' if is_open else ''}><summary>{FILES[name]} ({part}"
        f'{counted(count, "row")})</summary><div class="table">{as_text(html)}</div></details>'
    )


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
