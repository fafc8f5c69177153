# VidEoMT (arXiv 2602.17807) with ViT-S, on YouTube-VIS 2019, by the published recipe for videos.
# docs/reference/config.md explains the keys.
# docs/models.md says how this differs from their training.

model = dict(
    type="VidEoMT",
    pretrained="hf://facebook/dinov2-with-registers-small",  # used only when load_from is None
    backbone=dict(width=384, depth=12),
    queries=200,
    query_blocks=3,
)

# Any layout in data/README.md is found under data_root.
data_root = "data/"
img_norm_cfg = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True)
validation = dict(
    ann_file=data_root + "annotations/instances_val_sub.json",
    img_prefix=data_root + "valid/JPEGImages",
    img_scale=(1333, 448),
)
data = dict(
    imgs_per_gpu=1,  # clips
    pairs_per_step=8,  # clips too: the published batch on 1, 2, 4 or 8 GPUs
    workers_per_gpu=2,
    train=dict(
        ann_file=data_root + "annotations/instances_train_sub.json",
        img_prefix=data_root + "train/JPEGImages",
        img_scale=[(768, 320), (768, 640)],
        img_norm_cfg=img_norm_cfg,
        clips=dict(frames=5, crop=dict(ratio=0.5, short_sides=[400, 500, 600], sides=(384, 600))),
        flip_ratio=0.5,
        with_empty=True,
        ignore_crowds=True,
        # Half the clips are COCO's pictures, turned. With ann_file=None, all are from videos.
        pictures=dict(
            ann_file="data/coco/annotations/instances_train2017.json",
            share=0.5,
            add_classes=False,
            shift=0,
            zoom=0,
        ),
    ),
    val=validation,
    test=validation,
)

optimizer = dict(type="AdamW", lr=0.0001, weight_decay=0.05, layer_decay=0.6)
lr_config = dict(
    policy="poly", warmup="linear", warmup_iters=500, warmup_ratio=0.002, backbone_warmup_iters=1000
)
max_steps = 40_000
total_epochs = 1000  # The steps run out first.
