# The default network, trained and tracked by a newer recipe. docs/models.md compares the two.

_base_ = "masktrack_r50_fpn_1x_youtubevos.py"

model = dict(geometry="mmdetection")  # aligned RoIAlign, and masks pasted to a fraction of a pixel

train_cfg = dict(rcnn=dict(match_negatives="batch"))
test_cfg = dict(
    rcnn=dict(max_covered=0.5),
    tracker=dict(
        match_coeff=[1.0, 0.0, 2.0],  # Motion takes the place of the box IoU.
        conflicts="reassign",
        similarity="cosine",
        motion_weight=4.0,
        momentum=0.5,
        open_thr=0.4,
        classes_per_track=3,
        length_power=0.5,
    ),
)

data = dict(
    train=dict(
        # Small scales zoom out and crops zoom in, so no canvas is larger than the default's.
        img_scale=[(448, 252), (640, 360)],
        least_crop=0.7,
        colour_jitter=0.3,
        ignore_crowds=True,
    )
)

optimizer = dict(_delete_=True, type="AdamW", lr=0.0003, weight_decay=0.05, backbone_lr_mult=0.3)
lr_config = dict(policy="cosine", step=None, warmup_iters=200)
