# VidEoMT with ViT-L, on OVIS, unpacked into data/ovis.

_base_ = "videomt_large_youtubevis2019.py"

data_root = "data/ovis/"
validation = dict(
    ann_file=data_root + "annotations_valid.json",
    img_prefix=data_root + "valid",
    img_scale=(1333, 544),
)
data = dict(
    train=dict(ann_file=data_root + "annotations_train.json", img_prefix=data_root + "train"),
    val=validation,
    test=validation,
)
max_steps = 160_000

# Its videos are crowded. The limit for a frame serves `mmvis export`.
test_cfg = dict(detection=dict(max_per_img=40), tracker=dict(max_results=20))
