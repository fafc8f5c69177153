# Each target sets up .venv by itself. PYTHON chooses the interpreter for it.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
TINY := configs/masktrack_tiny_shapes.py

.PHONY: install quickstart test bench

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

data/shapes/valid.json: | $(READY)
	$(BIN)/python tools/generate_shapes.py data/shapes

quickstart: $(READY) data/shapes/valid.json
	$(BIN)/python tools/train.py $(TINY) --seed 0
	$(BIN)/python tools/test_video.py $(TINY) work_dirs/masktrack_tiny_shapes/latest.pth --show

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# VIDEO is any 720p video file.
bench: $(READY)
	$(BIN)/python -m benchmarks.speed "$(VIDEO)"
