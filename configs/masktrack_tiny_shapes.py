# A small network that learns generated videos from scratch, in minutes on a CPU.
# `python -m mmvis.data.shapes` writes the videos; `make quickstart` runs everything.

_base_ = "masktrack_r50_fpn_1x_youtubevos.py"

model = dict(
    pretrained=None,
    backbone=dict(depth=18, base_channels=16, frozen_stages=-1),
    neck=dict(out_channels=32),
    rpn_head=dict(feat_channels=32),
    bbox_head=dict(fc_out_channels=128),
    track_head=dict(fc_out_channels=64),
    mask_head=dict(num_convs=2, conv_out_channels=32),
)

proposals = dict(nms_pre=100, nms_post=50, max_num=50)
train_cfg = dict(rpn_proposal=proposals, rcnn=dict(sampler=dict(num=32)))
test_cfg = dict(rpn=proposals, rcnn=dict(score_thr=0.5))

data_root = "data/shapes/"
frames = dict(img_scale=(128, 128))
data = dict(imgs_per_gpu=4, train=frames, val=frames, test=frames)

optimizer = dict(_delete_=True, type="AdamW", lr=0.001, weight_decay=0.01)
lr_config = dict(step=[2], warmup_iters=50, warmup_ratio=0.1)
total_epochs = 3
load_from = None
