from mmvis.checkpoint.native import Progress
from mmvis.training.plan import Plan


def test_the_last_step_of_an_epoch_is_filled_by_repeats():
    plan = Plan(epochs=2, epoch_batches=5, step_batches=2)
    steps = list(plan.steps(Progress()))
    assert [plan.batches(at) for at in steps] == [[0, 1], [2, 3], [4, 0]] * 2
    assert [plan.steps_into_epoch(at) for at in steps] == [0, 1, 2] * 2
    assert plan.after(steps[-1]) == Progress(2, 0, 6)


def test_another_step_size_goes_on_at_the_same_batch():
    plan = Plan(epochs=1, epoch_batches=10, step_batches=4)
    steps = list(plan.steps(Progress(0, 3, 3)))
    assert [plan.batches(at) for at in steps] == [[3, 4, 5, 6], [7, 8, 9, 0]]
    assert [plan.steps_into_epoch(at) for at in steps] == [1, 2]
