"""Runs `mmvis label`, a page in the browser for labelling videos and correcting their tracks.

sources, project                        what was opened, and its frames
database, rows, document, migrations    what is saved, and its history
edits                                   what the user changes by hand
assistant, propagation, model_thread    what the model does for the user
flags, timeline, variety                which frames deserve a look
exporting, corrected, outputs           the labels and tracks that come out
session, guard, server, launch          how the page, which is in page/, reaches all that
"""
