"""Makes users' names legible in matplotlib's figures, whose default font lacks many scripts."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def make_legible(figure: "Figure") -> None:
    """Gives each text of the figure the installed fonts that its characters need.

    A character that no font has is written as its code point, such as <U+9B5A>.
    """
    from matplotlib.font_manager import findfont, get_font
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        font = get_font(findfont(text.get_fontproperties()))
        for character in sorted(set(text.get_text()) - {"\n"}):
            if font.get_char_index(ord(character)):
                continue
            if family := _family_with(character):
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), family])))
            else:
                text.set_text(text.get_text().replace(character, f"<U+{ord(character):04X}>"))


@cache
def _family_with(character: str) -> str | None:
    """Returns the name of an installed font, upright and of normal weight, that has a character."""
    from matplotlib.font_manager import fontManager, get_font

    for entry in fontManager.ttflist:
        # Last Resort has a box for every character.
        if (entry.style, entry.weight) == ("normal", 400) and "Last Resort" not in entry.name:
            with suppress(OSError, RuntimeError):  # matplotlib's list may outlive a font's file.
                if character.isprintable() and get_font(entry.fname).get_char_index(ord(character)):
                    return entry.name
    return None
