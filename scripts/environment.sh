# Sourced by the other scripts: makes .venv on first use, and again when pyproject.toml changes.

root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv
# numba-cuda and onnxruntime have no builds for later Pythons than that in .python-version.
python=${PYTHON:-$(command -v "python$(cat "$root/.python-version")" || echo python3)}

# The CUDA extra that suits the NVIDIA driver and cards, or $1 if there is no driver for CUDA 12 or later.
# gputree/engine/driver.py makes the same choice.
cuda_extra() {
    local version oldest
    version=$(nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version *: *([0-9]+).*/\2/p' | head -n 1)
    oldest=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
        sed -nE 's/^ *([0-9]+)\.([0-9]).*/\1\2/p' | sort -n | head -n 1)
    if [ "${version:-0}" -lt 12 ]; then
        echo "$1"
    elif [ "$version" -eq 12 ] || [ "${oldest:-75}" -lt 75 ]; then
        echo cuda12 # CUDA 13 cannot compile for compute capabilities below 7.5
    else
        echo cuda13
    fi
}

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 14))'
}

is_set_up() {
    [ "$venv/ready-$1" -nt "$root/pyproject.toml" ]
}

# set_up NAME EXTRAS
set_up() {
    echo "Setting up $venv; this happens once." >&2
    if [ ! -x "$venv/bin/pip" ] || ! is_new_enough "$venv/bin/python"; then
        if ! is_new_enough "$python"; then
            echo "gputree needs Python 3.14 or later. Set PYTHON to such an interpreter." >&2
            exit 1
        fi
        "$python" -m venv --clear "$venv" >&2
    fi
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".[$2]") >&2
    touch "$venv/ready-$1"
}
