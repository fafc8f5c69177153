"""Parses CVAT's XML, with a limit on its depth and without a DOCTYPE."""

import io
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mmvis.base import limits
from mmvis.base.files import read_text


class _Builder(ElementTree.TreeBuilder):
    depth = 0

    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, which CVAT never writes")

    def start(self, tag: str, attrs: dict[str, str]) -> Element:  # type: ignore[override]
        self.depth += 1
        if self.depth > limits.DEPTH:
            raise ValueError(f"it is nested over {limits.DEPTH} deep")
        return super().start(tag, attrs)

    def end(self, tag: str) -> Element:
        self.depth -= 1
        return super().end(tag)


def parse(path: Path) -> Element:
    """Returns the root element of an XML file.

    The text is decoded first, because editors change the encoding but not its declaration.
    """
    parser = ElementTree.XMLParser(target=_Builder(), encoding="utf-8")
    try:
        return ElementTree.parse(io.BytesIO(read_text(path).lstrip().encode()), parser).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(error) from None
