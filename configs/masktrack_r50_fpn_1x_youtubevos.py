# MaskTrack R-CNN (Yang, Fan and Xu, ICCV 2019) with ResNet-50, on YouTube-VIS 2019.
# docs/reference/config.md explains the keys.
# Channel and class counts follow from the rest and the data.

model = dict(
    type="MaskRCNN",
    pretrained="modelzoo://resnet50",  # used only when load_from is None
    backbone=dict(type="ResNet", depth=50, frozen_stages=1, style="pytorch"),
    neck=dict(type="FPN", out_channels=256),
    rpn_head=dict(feat_channels=256, anchor_scales=[8], anchor_ratios=[0.5, 1.0, 2.0]),
    bbox_roi_extractor=dict(roi_layer=dict(out_size=7, sample_num=2), finest_scale=56),
    bbox_head=dict(num_fcs=2, fc_out_channels=1024, target_stds=[0.1, 0.1, 0.2, 0.2]),
    track_head=dict(num_fcs=2, fc_out_channels=1024),
    mask_roi_extractor=dict(roi_layer=dict(out_size=14, sample_num=2), finest_scale=56),
    mask_head=dict(num_convs=4, conv_out_channels=256),
)

train_cfg = dict(
    rpn=dict(
        assigner=dict(pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3),
        sampler=dict(num=64, pos_fraction=0.5),
        allowed_border=0,
        smoothl1_beta=1 / 9,
    ),
    rpn_proposal=dict(nms_pre=200, nms_post=200, max_num=200, nms_thr=0.7),
    rcnn=dict(
        assigner=dict(pos_iou_thr=0.5, neg_iou_thr=0.5, min_pos_iou=0.5),
        sampler=dict(num=128, pos_fraction=0.25, add_gt_as_proposals=True),
    ),
)
test_cfg = dict(
    rpn=dict(nms_pre=200, nms_post=200, max_num=200, nms_thr=0.7),
    rcnn=dict(score_thr=0.05, nms=dict(iou_thr=0.5), max_per_img=10, mask_thr_binary=0.5),
    # The weights of a detection's log score, of the box IoU and of an equal label.
    tracker=dict(match_coeff=[1.0, 2.0, 10.0]),
)

# Any layout in data/README.md is found under data_root.
data_root = "data/"
img_norm_cfg = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
validation = dict(
    ann_file=data_root + "annotations/instances_val_sub.json",
    img_prefix=data_root + "valid/JPEGImages",
    img_scale=(640, 360),
    img_norm_cfg=img_norm_cfg,
)
data = dict(
    imgs_per_gpu=8,  # pairs of frames
    pairs_per_step=None,  # 32 gives the published batch on 1, 2 or 4 GPUs
    workers_per_gpu=2,
    train=dict(
        ann_file=data_root + "annotations/instances_train_sub.json",
        img_prefix=data_root + "train/JPEGImages",
        img_scale=(640, 360),
        img_norm_cfg=img_norm_cfg,
        flip_ratio=0.5,
    ),
    val=validation,
    test=validation,
)

optimizer = dict(type="SGD", lr=0.005, momentum=0.9, weight_decay=0.0001)
optimizer_config = dict(grad_clip=dict(max_norm=35, norm_type=2))
lr_config = dict(policy="step", step=[8, 11], warmup="linear", warmup_iters=500, warmup_ratio=1 / 3)
total_epochs = 12
precision = "auto"

checkpoint_config = dict(interval=1, minutes=5, max_keep_ckpts=3)
log_config = dict(interval=50, hooks=[dict(type="TextLoggerHook")])

# torchvision's Mask R-CNN, trained on COCO. The run takes over its geometry (docs/weights.md).
load_from = "https://download.pytorch.org/models/maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth"
