#!/usr/bin/env bash
# Runs pytest, with these arguments, in Python for Windows under Wine. It needs wine and micromamba,
# and installs the rest in .venv/wine, as README.md tells users of Windows to.
set -euo pipefail
cd "$(dirname "$0")/../.."
hash wine micromamba

home=$PWD/.venv/wine
export WINEPREFIX=$home/prefix WINEDEBUG=-all
export LC_ALL=C.UTF-8 # Wine takes file names for UTF-8, and gives programs the code page 1252.
# Wine lacks parts of the C library, which Python brings, and of what OpenMP asks about the cores.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe=" KMP_AFFINITY=disabled
unset PYTHONPATH DISPLAY WAYLAND_DISPLAY
trap 'wineserver --kill || true' EXIT # It serves only this prefix.

# Wine gives Python usable handles only for pipes.
run() { : | wine "$@" 2>&1 | cat; }

python=$home/venv/Scripts/python.exe
if [[ ! -e $python ]]; then
    micromamba create --quiet --yes --prefix "$home/python" --channel conda-forge --platform win-64 python=3.11
    run winecfg -v win10
    run "$home/python/python.exe" -m venv "Z:$home/venv"
fi
# Packages in Rust, such as safetensors, get random bytes from a library that Wine 8 lacks.
library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
if [[ ! -e $library ]]; then
    echo "EXPORTS ProcessPrng = advapi32.SystemFunction036" >"$home/library.def"
    ld -m i386pep --shared --entry 0 -o "$library" "$home/library.def"
fi
if [[ pyproject.toml -nt $home/.installed ]]; then
    run "$python" -m pip install --quiet --no-compile --editable ".[all]" pytest
    touch "$home/.installed"
fi
OMP_NUM_THREADS=1 run "$python" -m pytest "$@"
