#!/usr/bin/env bash
# Compiles csrc/ into the kernel cache ahead of time. Optional, and needs no GPU:
#     TORCH_CUDA_ARCH_LIST="8.0;9.0" ./compile.sh
set -euo pipefail
cd "$(dirname "$0")"
[ -x .venv/bin/python ] && default=.venv/bin/python || default=python3
exec "${PYTHON:-$default}" -m mmvis compile
