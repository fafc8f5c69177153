# The model of contrastive.py with the tracker of offline_tracker.py, on generated videos.

_base_ = "videomt_tiny_shapes"  # for its data and its optimizer

model = dict(_delete_=True, type="examples.contrastive:ContrastiveNet", width=32)
train_cfg = dict(_delete_=True, loss_weights=dict(loss_contrast=0.5))
test_cfg = dict(
    _delete_=True,
    detection=dict(score_thr=0.3, max_per_img=6, max_covered=0.5),
    tracker=dict(type="examples.offline_tracker:Stitcher"),
)
data = dict(train=dict(clips=dict(frames=3)))
optimizer = dict(lr=0.004)
ema_decay = 0.99
evaluation = dict(interval=2)
