# Sourced by the other scripts: makes .venv on first use, and again when pyproject.toml changes.

root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv

# The CUDA extra that suits the NVIDIA driver, or $1 if there is none.
cuda_extra() {
    case $(nvidia-smi 2>/dev/null) in
        *"CUDA Version: 12."*) echo cuda12 ;;
        *"CUDA Version: 1"[3-9].*) echo cuda13 ;;
        *) echo "$1" ;;
    esac
}

is_set_up() {
    [ "$venv/ready-$1" -nt "$root/pyproject.toml" ]
}

# set_up NAME EXTRAS
set_up() {
    echo "Setting up $venv; this happens once." >&2
    if [ ! -x "$venv/bin/pip" ]; then
        python=${PYTHON:-python3}
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "gputree needs Python 3.11 or later. Set PYTHON to such an interpreter." >&2
            exit 1
        fi
        "$python" -m venv "$venv" >&2
    fi
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".[$2]") >&2
    touch "$venv/ready-$1"
}
