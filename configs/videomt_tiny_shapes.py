# A small query model that learns generated videos from scratch, on a CPU.
# `python -m mmvis.data.shapes` writes the videos.

_base_ = "videomt_small_few_labels.py"

model = dict(pretrained=None, backbone=dict(width=64, depth=3, grid=8), queries=8, query_blocks=2)
train_cfg = dict(points=256)

data_root = "data/shapes/"
frames = dict(img_scale=(128, 128))
data = dict(
    imgs_per_gpu=4, train=dict(frames, least_crop=1, colour_jitter=0), val=frames, test=frames
)

optimizer = dict(lr=0.002, backbone_lr_mult=1, layer_decay=1)
lr_config = dict(warmup_iters=50)
max_steps = None
total_epochs = 10
