"""Reads site files, which say how one cluster takes jobs. configs/sites/ has the shipped ones."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from mmvis.base.errors import MmvisError, counted, suggestion
from mmvis.base.files import read_text
from mmvis.base.paths import CONFIGS
from mmvis.config.schema import Count
from mmvis.distributed.deadline import format_duration


class Resource(msgspec.Struct, forbid_unknown_fields=True):
    """Describes one type of node that a site offers."""

    gpus: Count  # on each node
    max_nodes: Count | None = None
    max_hours: Count | None = None
    architecture: Count | None = None  # of the GPUs: 70 for sm_70


class Site(msgspec.Struct, forbid_unknown_fields=True):
    """Holds a site file, whose texts may have the placeholders that `Request.fill` replaces."""

    directives: list[str]
    submit: str
    follow_up: str
    launcher: str
    resources: Annotated[dict[str, Resource], msgspec.Meta(min_length=1)]  # the default first
    setup: list[str] = []
    launcher_setup: list[str] = []  # only for jobs on several nodes
    scratch: str | None = None
    needs_group: bool = True


@dataclass(frozen=True)
class Request:
    """Holds what a job asks of a site."""

    site: Site
    group: str | None
    resource: str
    nodes: int
    seconds: int

    @property
    def gpus(self) -> int:
        """Returns the number of GPUs on each node."""
        return self.site.resources[self.resource].gpus

    @property
    def ranks(self) -> int:
        """Returns the number of GPUs on all nodes, each of which gets a rank."""
        return self.nodes * self.gpus

    def fill(self, text: str) -> str:
        """Puts this request's values into a site's text, and leaves the shell's braces alone."""
        values = {
            name: getattr(self, name) for name in ("group", "resource", "nodes", "gpus", "ranks")
        }
        values["time"] = format_duration(self.seconds)
        return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), text)


def load_site(name: str) -> Site:
    """Reads a site file by its path, or a shipped one by its name."""
    shipped = {path.stem: path for path in (CONFIGS / "sites").glob("*.toml")}
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        raise MmvisError(f"There is no site or site file {name}. {suggestion(name, shipped)}")
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), Site)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise MmvisError(f"{path}: {error}. Compare it with {shipped['slurm']}.") from None


def make_request(
    site: Site, group: str | None, resource: str | None, nodes: int, seconds: int
) -> Request:
    """Returns a request, or refuses one that the site would not take."""
    resource = resource or next(iter(site.resources))
    if resource not in site.resources:
        raise MmvisError(
            f"The site has no resource {resource}. {suggestion(resource, site.resources)}"
        )
    if group is None and site.needs_group:
        raise MmvisError("This site charges jobs to a group. Name yours with --group.")
    # Directives have no quoting that all schedulers share.
    if group is not None and not re.fullmatch(r"\w[\w.@-]*", group):
        raise MmvisError(f"{group!r} is not a group's name: use letters, digits and . _ @ - alone.")
    limits = site.resources[resource]
    if not 1 <= nodes <= (limits.max_nodes or nodes):
        allowed = "1 node" if limits.max_nodes == 1 else f"1 to {limits.max_nodes or 'any'} nodes"
        raise MmvisError(f"{resource} has {allowed}. Change --nodes.")
    if seconds < 1:
        raise MmvisError("--time must be above zero.")
    if limits.max_hours and seconds > 3600 * limits.max_hours:
        raise MmvisError(
            f"{resource} allows {counted(limits.max_hours, 'hour')}. Lower --time: "
            "follow-up jobs do the rest."
        )
    return Request(site, group, resource, nodes, seconds)
