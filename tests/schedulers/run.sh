#!/usr/bin/env bash
# Runs the tests of this folder against a real Grid Engine and a real Slurm.
# For a throw-away Debian 12 machine, as root: it installs the schedulers' packages.
set -euo pipefail
cd "$(dirname "$0")/../.."

packages=(gridengine-{master,exec,client} slurmctld slurmd slurm-client munge iproute2)
if ! dpkg -s "${packages[@]}" &>/dev/null; then
    policy=/usr/sbin/policy-rc.d # Status 101 tells the packages to start no daemons.
    if [[ ! -e $policy ]]; then
        install /dev/stdin $policy <<<$'#!/bin/sh\nexit 101'
        trap 'rm $policy' EXIT
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}"
fi

# In namespaces of their own, the daemons can be reached from nowhere else and end with the tests.
# The second address makes getaddrinfo count IPv4 as configured.
unshare --net --uts --pid --fork --kill-child --mount-proc bash -ec '
    hostname localhost
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo
    "${PYTHON:-.venv/bin/python}" -m pytest tests/schedulers/test_jobs.py "$@"
    exit' - "$@"
