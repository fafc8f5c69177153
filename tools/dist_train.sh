#!/usr/bin/env bash
# Trains on several GPUs of this node:  tools/dist_train.sh CONFIG NGPUS [flags of train.py]
usage="usage: $0 CONFIG NGPUS [flags]"
exec "${PYTHON:-python}" "$(dirname "$0")/train.py" "${1:?$usage}" --gpus "${2:?$usage}" "${@:3}"
