# The default config with ResNet-101, starting from mmdetection's Mask R-CNN for COCO.

_base_ = "masktrack_r50_fpn_1x_youtubevos.py"

model = dict(pretrained="modelzoo://resnet101", backbone=dict(depth=101))
load_from = (
    "https://download.openmmlab.com/mmdetection/v2.0/mask_rcnn/mask_rcnn_r101_fpn_1x_coco/"
    "mask_rcnn_r101_fpn_1x_coco_20200204-1efe0ed5.pth"
)
