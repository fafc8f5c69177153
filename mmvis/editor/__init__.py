"""Runs `mmvis label`, a page in the browser for labelling videos and correcting their tracks.

sources, project                          what was opened, and its frames
database, rows, document, migrations      what is saved
history, merging                          how each tab undoes its own edits
edits, layouts                            what the user changes by hand
clicking, propagation                     what the model does for the user
assistant, model_thread                   where the model runs
flags, timeline, suggestions              which frames deserve a look
selection, exporting, corrected, outputs  the labels and tracks that come out
rounds, background                        how a model is trained and the videos are tracked
session, workspace                        what the page can ask for, in one round and in all
guard, server, launch                     how the page, which is in page/, reaches all that
"""
