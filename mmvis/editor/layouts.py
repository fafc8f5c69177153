"""Defines the changes to a video's zones, lines, arenas and scale, each to one named thing."""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from mmvis.base.errors import MmvisError, listing
from mmvis.editor.document import SHAPE_GROUPS, Document
from mmvis.editor.edits import Edit, Name, PageRequest
from mmvis.editor.project import Project
from mmvis.measures.zones_file import Layout

Fields = dict[str, Any]  # as zones.json has them
Group = Literal["zones", "lines", "arenas"]

_DRAWN = (*SHAPE_GROUPS, "scale")


class _LayoutEdit(Edit, kw_only=True):
    def apply(self, document: Document) -> None:
        """Saves the changed layout, with the size of the frames that it was drawn on."""
        layout = msgspec.to_builtins(document.arena())
        self.change(layout)
        try:
            document.set_arena(msgspec.convert(layout | {"size": document.size()}, Layout))
        except msgspec.ValidationError as error:
            raise MmvisError(f"That cannot be saved: {str(error).split(' - at ')[0]}.") from None

    def change(self, layout: Fields) -> None:
        """Makes the change in a layout's fields."""
        raise NotImplementedError


class AddShape(_LayoutEdit, tag="add shape", kw_only=True):
    """Adds a zone, a line or an arena."""

    title = "drawing"
    group: Group
    fields: Fields

    def change(self, layout: Fields) -> None:
        """Puts the shape last in its group."""
        layout.setdefault(self.group, []).append(_stripped(self.fields))


class ChangeShape(_LayoutEdit, tag="change shape", kw_only=True):
    """Changes some fields of a zone, a line or an arena, such as its name or its corners."""

    title = "change of a drawing"
    group: Group
    name: Name
    fields: Fields

    def change(self, layout: Fields) -> None:
        """Sets the fields. The zones that lie outside this one learn its new name."""
        shape = _find(layout, self.group, self.name)
        shape |= _stripped(self.fields)
        for zone in layout["zones"] if self.group == "zones" else []:
            if names := zone.get("outside"):
                zone["outside"] = [shape["name"] if x == self.name else x for x in names]


class RemoveShape(_LayoutEdit, tag="remove shape", kw_only=True):
    """Removes a zone, a line or an arena."""

    title = "removal"
    group: Group
    name: Name

    def change(self, layout: Fields) -> None:
        """Takes the shape out of its group."""
        shape = _find(layout, self.group, self.name)
        layout[self.group].remove(shape)


class SetScale(_LayoutEdit, tag="scale", kw_only=True):
    """Changes some fields of the scale. Without `fields`, it removes the scale."""

    title = "change of scale"
    fields: Fields | None = None

    def change(self, layout: Fields) -> None:
        """Sets the fields. Two points take the place of a number of pixels."""
        scale = layout.pop("scale", {})
        if self.fields is not None:
            if "points" in self.fields:
                scale.pop("pixels", None)
            layout["scale"] = scale | _stripped(self.fields)


class CopyLayout(PageRequest, tag="copy layout", kw_only=True):
    """Gives a video's zones, lines, arenas and scale to all others of its size."""

    title = "copying of zones"

    def apply(self, project: Project) -> None:
        """Saves them in those videos, and asks first if any has others of its own."""
        source, replaced = project.document(self.video), []
        drawn = {name: getattr(source.arena(), name) for name in _DRAWN}
        for id_, video in project.videos.items():
            if video.size() == source.size():
                own = (document := project.document(id_)).arena()
                if any(_is_lost(getattr(own, name), drawn[name]) for name in _DRAWN):
                    replaced.append(video.title)
                document.set_arena(replace(own, size=source.size(), **drawn))
        if replaced:
            self.ask(f"This replaces what is drawn in {listing(replaced)}.", "Replace")


def _is_lost(own: Any, given: Any) -> bool:
    """Tells whether a scale, or any shape of a list, is not among what takes its place."""
    if isinstance(own, list):
        return any(shape not in (given or []) for shape in own)
    return own not in (None, given)


def _find(layout: Fields, group: Group, name: str) -> Fields:
    for shape in layout.get(group, []):
        if shape.get("name", "") == name:
            return shape
    raise MmvisError(f"There is no {name!r} any more: another tab has renamed or removed it.")


def _stripped(fields: Fields) -> Fields:
    return {key: x.strip() if isinstance(x, str) else x for key, x in fields.items()}
