"""Runs `mmvis label`, a page in the browser for labelling videos and correcting their tracks.

sources, project                          what was opened, and its frames
database, rows, document, migrations      what is saved
history, merging                          how each tab undoes its own edits
edits, layouts                            what the user changes by hand
clicking, propagation                     what the model does for the user
assistant, model_thread                   where the model runs
flags, timeline, variety                  which frames deserve a look
selection, exporting, corrected, outputs  the labels and tracks that come out
session, guard, server, launch            how the page, which is in page/, reaches all that
"""
