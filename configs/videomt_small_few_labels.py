# VidEoMT for small sets, from DINOv2 alone. `mmvis finetune` fits it to a folder of labels.

_base_ = "videomt_small_youtubevis2019.py"

model = dict(pretrained="hf://facebook/dinov2-small", backbone=dict(registers=0), queries=30)
train_cfg = dict(matching="clip", auxiliary=False)
test_cfg = dict(tracker=dict(classes_per_track=3, class_mean="scores", max_results=None))

frames = dict(img_scale=(800, 448))  # Tracking gains from larger frames than training needs.
data = dict(
    imgs_per_gpu=8,
    pairs_per_step=None,
    train=dict(
        img_scale=[(448, 252), (640, 360)],
        clips=dict(frames=2, max_gap=4, shift=0.3, crop=None),
        least_crop=0.6,
        colour_jitter=0.3,
        pictures=dict(ann_file=None, share=None, add_classes=True, shift=0.1, zoom=0.2),
    ),
    val=frames,
    test=frames,
)

optimizer = dict(lr=0.0004, backbone_lr_mult=0.25, layer_decay=0.7)
optimizer_config = dict(grad_clip=dict(max_norm=0.1))
lr_config = dict(warmup_iters=100, warmup_ratio=0.01, backbone_warmup_iters=None)
max_steps = 1200
