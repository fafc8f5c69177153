# Each target sets up .venv by itself. PYTHON chooses the interpreter for it.
PYTHON ?= python3
# Test processes, of one thread each: the tests' networks are too small to gain from more.
WORKERS ?= 2
BIN := .venv/bin
READY := .venv/.installed
OLDEST := .venv/oldest
# An oracle of the tests. Its own needs would put a second OpenCV over the headless one.
TRACKEVAL := --no-deps trackeval==1.3.0
TINY := configs/masktrack_tiny_shapes.py

.PHONY: install quickstart docs test before-test types pytest
.PHONY: test-oldest test-schedulers test-windows old-gpus bench

install: $(READY)

# The pip that comes with Python 3.11 takes half a minute longer than a recent one.
$(READY): pyproject.toml
	mkdir -p .venv
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m pip install --quiet $(TRACKEVAL)
	touch $@

data/shapes/valid.json: | $(READY)
	$(BIN)/python -m mmvis.data.shapes data/shapes

quickstart: $(READY) data/shapes/valid.json
	$(BIN)/python tools/train.py $(TINY) --seed 0
	$(BIN)/python tools/test_video.py $(TINY) work_dirs/masktrack_tiny_shapes/latest.pth --show

# Builds the manual's site, which opens at build/site/index.html. A broken link or anchor fails it.
docs: $(READY)
	rm -rf build/site
	nice $(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs . build/site
	cp build/site/README.html build/site/index.html

# mypy and Sphinx run beside pytest at a lower priority, and so use the time in which its tests wait.
test: before-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno fmt --check
	$(MAKE) --jobs 2 pytest types docs

# Neither of these needs the other, so make --jobs can overlap them.
before-test: $(READY) $(if $(filter Linux,$(shell uname)),old-gpus)

types: $(READY)
	echo linux win32 darwin | nice xargs -n 1 -P 3 sh -c '$(BIN)/mypy --platform $$0 --cache-dir .mypy_cache/$$0'

pytest: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

# Runs the tests on exactly the lower bounds of pyproject.toml. TESTS may choose some of them.
test-oldest: $(OLDEST)/.installed
	OMP_NUM_THREADS=1 $(OLDEST)/bin/python -m pytest -n $(WORKERS) --dist worksteal $(TESTS)

$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	grep -oE '"[A-Za-z0-9_.-]+>=[0-9.]+' $< | sed 's/"//; s/>=/==/' > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/bounds.txt --editable ".[dev]"
	$(OLDEST)/bin/python -m pip install --quiet $(TRACKEVAL)
	touch $@

# Compiles the kernels for the P100 and the V100, with the NVRTC of torch's CUDA 12.6 wheels.
old-gpus: .venv/cuda12/.installed
	MMVIS_CACHE=build/cuda12 TORCH_CUDA_ARCH_LIST="6.0;7.0" PYTHON=.venv/cuda12/bin/python ./compile.sh

.venv/cuda12/.installed: Makefile
	$(PYTHON) -m venv .venv/cuda12
	.venv/cuda12/bin/pip install --quiet filelock lazy_loader msgspec tqdm "cuda-bindings==12.*" "nvidia-cuda-nvrtc-cu12==12.6.*"
	touch $@

# As root on a throw-away Debian 12: this installs Grid Engine and Slurm.
test-schedulers: $(READY)
	tests/schedulers/run.sh -s

# Needs wine and micromamba, and installs Python for Windows in .venv/wine. TESTS may choose others.
test-windows:
	tests/windows/run.sh $(or $(TESTS),tests/windows)

# VIDEO is any 720p H.264 file. FLAGS may choose less, as in FLAGS="--rows step start --runs 1".
bench: $(READY)
	@$(BIN)/python -m benchmarks.speed "$(VIDEO)" $(FLAGS)
