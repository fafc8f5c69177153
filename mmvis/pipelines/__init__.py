"""Runs whole jobs, as the commands finetune, test, track, show and export ask for them."""
