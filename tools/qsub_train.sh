#!/bin/bash
# Trains on one node of ABCI's Grid Engine. From the checkout:
#     qsub -g GROUP tools/qsub_train.sh CONFIG [flags of train.py]
#$ -S /bin/bash
#$ -l rt_F=1
#$ -l h_rt=12:00:00
#$ -cwd
#$ -j y

source /etc/profile.d/modules.sh
module load python/3.11

flags=()
for flag in "$@"; do # Only the first run of this job may start anew.
    [[ $flag == --restart && $RESTARTED == 1 ]] || flags+=("$flag")
done

# GPUS and LIMIT must agree with the two -l lines above.
"${PYTHON:-.venv/bin/python}" tools/train.py "${flags[@]}" --gpus "${GPUS:-4}" \
    --time_limit "${LIMIT:-12:00:00}"
status=$?
# 75 is "saved, but unfinished", and 99 makes Grid Engine run this job again.
exit $((status == 75 ? 99 : status))
