import pytest
import torch
import torch.nn.functional as F

from mmvis.config.query import QueryTrainConfig, SelectionConfig
from mmvis.data.batch import ClipBatch, TrainingClip, collate_clips
from mmvis.data.crowds import CROWD
from mmvis.data.truth import draw_masks
from mmvis.data.views import whole
from mmvis.masks import rle
from mmvis.model.query.criterion import criterion, match
from mmvis.model.query.heads import Prediction
from mmvis.model.query.selection import select
from tests.support import on_each_device

pytestmark = on_each_device

SIDE, QUERIES, BACKGROUND = 64, 5, 3


def square(x, y, side=24):
    mask = torch.zeros(SIDE, SIDE, dtype=torch.bool)
    mask[y : y + side, x : x + side] = True
    return mask


A, B, NOTHING = square(4, 8), square(36, 32), square(0, 0, 0)


def batch_of(clips, device):
    """Each clip is (labels, masks by frame and object). Gives the batch and its masks."""
    size, image = (SIDE, SIDE), torch.zeros(SIDE, SIDE, 3, dtype=torch.uint8).numpy()
    samples = []
    for labels, frames in clips:
        runs = [{i: rle.from_bitmap(x.numpy()) for i, x in enumerate(f) if x.any()} for f in frames]
        samples.append(TrainingClip([image] * 2, size, [whole(size, size)] * 2, labels, runs, 0))
    batch = ClipBatch(*(x.to(device) for x in collate_clips(samples, 32, None)))
    return batch, draw_masks(batch)


def predicting(frames, device, sureness=20.0):
    """Each frame is {query: (label, mask)}. The other queries say background, with no mask."""
    logits = torch.zeros(len(frames), QUERIES, BACKGROUND + 1)
    features = torch.zeros(len(frames), SIDE // 4, SIDE // 4, QUERIES)
    for row, frame in enumerate(frames):
        for query in range(QUERIES):
            label, mask = frame.get(query, (BACKGROUND, NOTHING))
            logits[row, query, label] = sureness
            features[row, ..., query] = sureness * (2 * mask[2::4, 2::4].float() - 1)
    embeddings = torch.eye(QUERIES).expand(len(frames), -1, -1)
    return Prediction(*(x.to(device) for x in (logits, embeddings, features)))


@pytest.mark.parametrize("matching", ["first_frame", "clip"])
def test_each_clip_is_matched_by_its_own_frames(matching, device):
    clips = [([1, 2], [[A, NOTHING], [A, B]]), ([0], [[B], [NOTHING]]), ([], [[], []])]
    frames = [{3: (1, A), 0: (2, NOTHING)}, {3: (1, A), 0: (2, B)}]
    frames += [{4: (0, B)}, {4: (0, NOTHING)}, {}, {}]
    problem = (
        predicting(frames, device),
        *batch_of(clips, device),
        QueryTrainConfig(matching=matching),
    )
    assert match(*problem)[:, :3].tolist() == [[3, 0, -1], [4, -1, -1], [-1, -1, -1]]
    assert criterion(*problem)["loss_cls"] < 1e-5


def test_a_query_that_was_given_out_is_not_taken_by_a_later_object(device):
    batch = batch_of([([1, 1], [[A, NOTHING], [NOTHING, B]])], device)
    near_a = square(8, 8)
    prediction = predicting([{2: (1, A), 1: (1, near_a)}, {2: (1, B), 1: (1, NOTHING)}], device)
    assert match(prediction, *batch, QueryTrainConfig(matching="first_frame"))[0, :2].tolist() == [
        2,
        1,
    ]
    assert match(prediction, *batch, QueryTrainConfig(matching="clip"))[0, :2].tolist() == [1, 2]


def test_the_losses_of_a_flat_prediction(device):
    """With every logit at zero no point is more doubtful than another, so all are uniform."""
    batch = batch_of([([1], [[A], [NOTHING]])], device)
    prediction = predicting([{}, {}], device, sureness=0)
    prediction.logits[..., BACKGROUND] = 1
    share, points = A.float().mean().item(), 12544
    shown, hidden = 1 - share / (0.5 + share), 1 - 1 / (0.5 * points + 1)
    wrong, right = -F.log_softmax(prediction.logits[0, 0], 0)[[1, BACKGROUND]]
    losses = criterion(prediction, *batch, QueryTrainConfig())
    rest = 0.1 * (2 * QUERIES - 2)
    by_class = (2 * wrong + rest * right).item() / (2 + rest)
    assert losses["loss_cls"].item() == pytest.approx(2 * by_class, rel=1e-5)
    assert losses["loss_mask"].item() == pytest.approx(5 * 0.693147, rel=1e-5)
    assert losses["loss_dice"].item() == pytest.approx(5 * (shown + hidden) / 2, abs=0.04)


def test_a_batch_without_objects_has_finite_losses(device):
    problem = predicting([{}, {}], device), *batch_of([([], [[], []])], device), QueryTrainConfig()
    assert sum(criterion(*problem).values()) < 1e-5


def test_a_spare_query_is_not_taught_background_in_a_crowd(device):
    def class_loss(mask, crowd=B):
        prediction = predicting([{0: (1, A), 1: (2, mask)}] * 2, device)
        batch = batch_of([([CROWD, 1], [[crowd, A]] * 2)], device)
        return criterion(prediction, *batch, QueryTrainConfig())["loss_cls"]

    assert class_loss(B) < 1e-5 and class_loss(square(28, 32)) < 1e-5
    assert min(class_loss(square(20, 32)), class_loss(NOTHING), class_loss(B, NOTHING)) > 1


def test_an_object_may_be_in_a_crowd_where_it_has_no_mask(device):
    def losses(mask, crowd):
        torch.manual_seed(0)
        prediction = predicting([{0: (1, A)}, {0: (1, mask)}], device)
        batch = batch_of([([1, CROWD], [[A, NOTHING], [NOTHING, crowd]])], device)
        return criterion(prediction, *batch, QueryTrainConfig())

    torch.testing.assert_close(losses(B, B), losses(NOTHING, B))
    assert min(losses(B, NOTHING)["loss_dice"], losses(A, B)["loss_dice"]) > 2


def test_losses_are_finite_if_every_query_lies_in_a_crowd(device):
    prediction = predicting([dict.fromkeys(range(QUERIES), (1, B))] * 2, device)
    batch = batch_of([([CROWD], [[B], [B]])], device)
    assert sum(criterion(prediction, *batch, QueryTrainConfig()).values()) == 0


def test_an_object_is_selected_once_but_may_hold_one_of_another_class(device):
    part = square(8, 12, 8)
    prediction = predicting([{0: (1, A), 1: (2, A), 2: (1, part), 3: (0, part)}], device)
    prediction.logits.mul_(torch.tensor([0.3, 0.2, 0.15, 0.1, 1], device=device)[:, None])
    sizes, scales = (torch.tensor([[x, x]], device=device) for x in (SIDE, 0.5))
    found = select(prediction, sizes, scales, SelectionConfig(0.3, max_covered=0.5))
    assert found.slots[found.kept].tolist() == [0, 3]
    assert found.boxes[found.kept].tolist() == [[8, 16, 56, 64], [16, 24, 32, 40]]
