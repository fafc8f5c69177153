# A small MaskTrack R-CNN that learns one set-up from random weights, in minutes on a CPU.
# `mmvis finetune` fits its sizes to the labels. docs/models.md says what it suits.

_base_ = "masktrack_r50_fpn_plus_youtubevos.py"

model = dict(
    pretrained=None,
    backbone=dict(depth=10, base_channels=16, frozen_stages=-1),
    neck=dict(out_channels=24),
    rpn_head=dict(feat_channels=16, anchor_scales=[6]),
    bbox_head=dict(fc_out_channels=128),
    track_head=dict(fc_out_channels=64),
    mask_head=dict(num_convs=4, conv_out_channels=24),
)

train_cfg = dict(
    rpn=dict(assigner=dict(pos_iou_thr=0.6, min_pos_iou=0.05), allowed_border=-1),
    rpn_proposal=dict(nms_pre=100, nms_post=32, max_num=32),
    rcnn=dict(
        assigner=dict(pos_iou_thr=0.6, neg_iou_thr=0.6, min_pos_iou=0.6),
        sampler=dict(num=24, pos_fraction=1 / 3),
        match_negatives="pair",  # Other pictures show the same animals.
    ),
)
test_cfg = dict(
    rpn=dict(nms_post=50, max_num=50),
    rcnn=dict(nms=dict(iou_thr=0.6), max_covered=0.7),  # Animals may lie on top of each other.
)

data = dict(
    train=dict(img_scale=[(544, 306), (736, 414)], least_crop=1, crop_side=128, contacts=0.8)
)

optimizer = dict(lr=0.002, backbone_lr_mult=1.0)
lr_config = dict(warmup_iters=100)
load_from = None
