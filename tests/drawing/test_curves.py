from mmvis.drawing.curves import curves_figure, plot_curves


def records():
    shared = {"mode": "train", "epoch": 1, "lr": 0.1, "time": 1, "grad_norm": 3, "skipped": False}
    return [
        shared
        | {"step": step, "iter": step, "loss": 2 / step, "loss_dice": 1e-8, "acc": 9, "note": "x"}
        | ({"loss_late": 0.5, "$_own_$": step} if step > 5 else {"loss_dice": None})
        for step in range(1, 11)
    ]


def test_any_terms_are_plotted_where_they_occur(tmp_path):
    panels = [
        {line.get_label(): len(line.get_xdata()) for line in axes.lines}
        for axes in curves_figure(records()).axes
    ]
    assert panels == [
        {"loss": 10, "loss_dice": 5, "loss_late": 5},
        {"acc": 10, r"\$_own_\$": 5},
        {"lr": 10},
    ]
    plot_curves(records(), tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_vanishing_loss_does_not_flatten_the_others():
    low, high = curves_figure(records()).axes[0].get_ylim()
    assert 0.02 < low < 0.2 and 2 < high < 20
