"""Runs `mmvis track`, from footage to a folder of tracks that any later run can go on with.

    tracking.json               the model and the settings (formats/record.py)
    store/VIDEO/                all that was found in a video (formats/store.py)
    overlays/, masks/, …        the exports of each video (pipelines/exports.py)
    tracks.csv, videos.csv, …   the exports that cover all the videos (pipelines/tables.py)

`job` runs the command, `settings` and `planning` work out what is left to do, `queue` shares the
videos out, and `video` tracks one.
"""
