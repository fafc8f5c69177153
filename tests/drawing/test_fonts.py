from io import BytesIO

import pytest
from matplotlib import font_manager, get_data_path

from mmvis.drawing import fonts
from mmvis.drawing.curves import groups_figure, run_curves


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_gets_a_font_that_has_its_letters_or_else_their_code_points(monkeypatch):
    manager = font_manager.fontManager
    shipped = [font for font in manager.ttflist if font.fname.startswith(get_data_path())]
    monkeypatch.setattr(manager, "ttflist", shipped)  # Of these, only STIX has "の", and none "魚".
    monkeypatch.setattr(fonts, "_family_with", fonts._family_with.__wrapped__)
    figure = groups_figure({"é魚の": [run_curves([{"step": 1, "loss": 1}])]})
    [name] = figure.axes[0].get_legend().get_texts()
    assert name.get_text() == "é<U+9B5A>の"
    figure.savefig(BytesIO(), format="png")  # It warns of any glyph that is missing.
