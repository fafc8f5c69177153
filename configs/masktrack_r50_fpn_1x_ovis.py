# The default config on OVIS, unpacked into data/ovis.

_base_ = "masktrack_r50_fpn_1x_youtubevos.py"

data_root = "data/ovis/"
validation = dict(ann_file=data_root + "annotations_valid.json", img_prefix=data_root + "valid")
data = dict(
    train=dict(ann_file=data_root + "annotations_train.json", img_prefix=data_root + "train"),
    val=validation,
    test=validation,
)

# Its videos are crowded: ten detections a frame would miss objects.
test_cfg = dict(rcnn=dict(max_per_img=30))
