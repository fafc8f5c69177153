#!/bin/bash
# Tests on one GPU of ABCI's Grid Engine. From the checkout:
#     qsub -g GROUP tools/qsub_test.sh CONFIG CHECKPOINT [flags of test_video.py]
#$ -S /bin/bash
#$ -l rt_G.small=1
#$ -l h_rt=1:00:00
#$ -cwd
#$ -j y

source /etc/profile.d/modules.sh
module load python/3.11

exec "${PYTHON:-.venv/bin/python}" tools/test_video.py "$@"
