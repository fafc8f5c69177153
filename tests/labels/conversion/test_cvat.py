"""Exports that follow CVAT's rules come back with every mask on its own frame."""

import re
import shutil

import numpy as np
import pytest

from mmvis import MmvisError
from tests.labels.conversion import cvat_server as server
from tests.labels.conversion.cvat_server import Task, random_project, read_back, truth
from tests.labels.conversion.formats import save
from tests.support import edit_json


def kept(task):
    return [task.in_video(frame) for frame in server.kept_frames(task)]


def plain_task(id_=1, subset="", size=4, deleted=(), track=None):
    return Task(id_, subset, 0, 1, size, set(deleted), [track or {0: False}], [])


@pytest.mark.parametrize("seed", range(25))
def test_a_project_beside_its_videos(source, run, seed):
    server.export_project(project := random_project(seed), source)
    server.write_videos(project, source / "videos")
    objects, frames = run(source, reader=read_back)
    assert objects == truth(project)
    for task in project:
        assert set(kept(task)) <= set(frames[task.id])
        # A deleted frame shows only where a track runs across it, and the first runs to the end.
        (start,) = task.tracks[0]
        if len(task.objects()[0]) > 1:
            gone = {task.in_video(frame) for frame in task.deleted if frame > start}
            assert gone.isdisjoint(frames[task.id])


@pytest.mark.parametrize("seed", range(25, 50))
def test_a_project_with_its_images(source, run, seed):
    server.export_project(project := random_project(seed), source)
    server.export_images(project, source)
    labels = shutil.make_archive(source.parent / "export", "zip", source) if seed % 2 else source
    found = run(source.parent / labels, reader=read_back)
    assert found == (truth(project), {task.id: kept(task) for task in project})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("frames", ["exported", "from 0", "from 1", "the task's images"])
def test_a_task_with_a_folder_of_frames(source, run, seed, frames):
    (task,) = random_project(seed, tasks=1)
    server.export_task(task, source, from_video=frames != "the task's images")
    if frames == "exported":
        server.export_images([task], source, by_subset=False)
    for number in range(0 if frames == "exported" else task.in_video(task.size)):
        name = f"frame_{number + (frames != 'from 0'):06d}.png"
        save(source / "frames" / task.name / name, task.picture(number))
    try:
        found = run(source, reader=read_back)
    except MmvisError as error:  # Files from 1 on may as well be the video less its first frame.
        assert frames == "from 1" and 0 not in kept(task) and "--first-frame N" in str(error)
        found = run(source, reader=read_back, first_frame=0)
    assert found[0] == truth([task])


def test_exported_images_may_be_elsewhere(source, run, tmp_path):
    server.export_project(project := [plain_task(1), plain_task(2)], source)
    server.export_images(project, tmp_path / "else")
    for place in ("else", "else/images", "else/images/default"):
        assert run(source, frames=tmp_path / place, reader=read_back)[0] == truth(project)


def test_a_task_of_images_needs_their_order_and_number(source, run):
    task = Task(1, "", 8, 1, 4, {1}, [{0: False}], [])
    server.export_task(task, source, from_video=False)
    for number in (8, 10, 11):
        save(source / f"images/{number}.png", task.picture(number))
    with pytest.raises(MmvisError, match="10 before 2.*COCO"):
        run(source)
    (source / "images/8.png").rename(source / "images/08.png")
    assert run(source, reader=read_back) == (truth([task]), {1: [8, 10, 11]})
    (source / "images/08.png").unlink()
    with pytest.raises(MmvisError, match="has 4 images, but .* has 2"):
        run(source)


def test_a_project_of_images_with_a_task_in_each_subset(source, run):
    server.export_project(project := [plain_task(1, "Train"), plain_task(2, "val", 3)], source)
    server.export_images(project, source)
    file = source / "annotations.xml"
    file.write_text(file.read_text().replace(server.SIZE, ""))
    assert run(source, reader=read_back)[0] == truth(project)


def test_jobs_of_one_task_share_its_video(source, run):
    """A job states its own first and last frame, and no name."""
    jobs = [Task(1, "", start, 2, 3, set(), [{0: False}], []) for start in (1, 7)]
    server.write_videos(jobs[1:], source)
    (video,) = source.iterdir()
    for job in jobs:
        (folder := source / f"job {job.start}").mkdir()
        server.export_task(job, folder)
        file = folder / "annotations.xml"
        file.write_text(
            re.sub("<name>cage 1</name>", "", file.read_text()).replace("task>", "job>")
        )
        assert run(folder, frames=video, reader=read_back) == (truth([job]), {1: kept(job)})
    assert list(run(source, frames=video)) == ["job 1", "job 7"]


def test_deleted_frames_are_named_and_an_absent_object_is_background(source, run, caplog):
    task = plain_task(size=10, deleted={2, 3, 9}, track={0: False, 5: True, 7: False})
    server.export_task(task, source)
    server.write_videos([task], source)
    assert run(source, reader=read_back)[1] == {1: [0, 1, 4, 5, 6, 7, 8]}
    assert "frames 2, 3, 9 of cage 1, which were deleted" in caplog.text


def test_a_frame_that_lacks_a_visible_tracks_shape_is_left_out(source, run, caplog):
    task = Task(1, "", 0, 1, 4, set(), [{0: False}, {0: False}], [])
    server.export_task(task, source)
    server.write_videos([task], source)
    file = source / "annotations.xml"
    file.write_text(re.sub('<mask frame="2"[^>]*>', "", file.read_text(), count=1))
    assert run(source, reader=read_back)[1] == {1: [0, 1, 3]}
    assert "has no shape in frames 2, though" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('frame="2"', 'frame="3"', "in frame 3, but its task has frames 0 to 4 in steps of 2"),
        ('frame="6"', 'frame="0"', "in frame 0, but its task has frames 6 to 9"),
        ('task_id="2"', 'task_id="3"', "there is no task 3"),
    ],
)
def test_a_shape_on_no_frame_of_its_task_is_refused(source, run, old, new, message):
    server.export_project([Task(1, "", 0, 2, 3, set(), [{0: False}], []), plain_task(2)], source)
    file = source / "annotations.xml"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(MmvisError, match=message):
        run(source)


def test_a_task_without_tracks(source, run, caplog):
    project = [plain_task(1), plain_task(2), plain_task(3)]
    project[1].tracks = []
    server.export_project(project, source)
    server.write_videos(project, source)
    assert run(source, reader=read_back)[0] == truth(project)
    assert "cage 2: 4 of 4 frames have no object" in caplog.text
    assert list(run(source, reader=read_back, skip_empty=True)[0]) == [1, 3]
    project[2].subset = "default"
    server.export_project(project, source)
    with pytest.raises(MmvisError, match='task 2 may be in the subset "default" or in none'):
        run(source)


def test_masks_of_early_versions_are_a_pixel_larger_than_they_state(source, run):
    server.export_task(task := plain_task(), source)
    server.write_videos([task], source)
    file = source / "annotations.xml"
    file.write_text(file.read_text().replace('rle="0, 1"', 'rle="0, 1, 2, 1"'))
    corners = [(t, y, t + 1 + y) for t in range(4) for y in (0, 1)]
    assert run(source, reader=read_back)[0] == {1: [corners]}


def test_coco_does_not_say_where_a_projects_videos_end(source, run, caplog):
    project = [plain_task(1), plain_task(9)]
    server.export_images(project, source)
    path = server.export_coco(project, source)
    run(source)
    assert re.search("jump is at frame_000004.PNG.*CVAT for video 1.1", caplog.text)

    edit_json(path, lambda file: file["annotations"][4].update(category_id=2))
    with pytest.raises(MmvisError, match="changes its class at frame_000004.*CVAT for video 1.1"):
        run(source)
    edit_json(path, lambda file: file["images"][4].update(width=20))
    with pytest.raises(MmvisError, match="frame_000004.*another size.*CVAT for video 1.1"):
        run(source)
    edit_json(path, lambda file: file["images"][4].update(file_name="frame_000000_1.PNG"))
    with pytest.raises(MmvisError, match="both frame_000000.PNG and frame_000000_1.PNG"):
        run(source)


def test_coco_of_one_task_and_its_groups(source, run, caplog):
    server.export_images(project := [plain_task()], source)
    path = server.export_coco(project, source)
    assert run(source, reader=read_back)[0] == truth(project) and "WARNING" not in caplog.text
    with pytest.raises(MmvisError, match="CVAT leaves out of COCO.*it has keyframe, occluded"):
        run(source, identity="group")
    edit_json(path, lambda f: [r.update(group_id=1 + r["id"] % 2) for r in f["annotations"]])
    objects = run(source, identity="group", reader=read_back)[0][1]
    assert np.array(objects)[..., 0].tolist() == [[0, 2], [1, 3]]
