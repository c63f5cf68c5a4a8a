"""Running a script in a process of its own, where it may change how Numba compiles."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def run_python(*arguments, kernels=ROOT / "kernels", **variables):
    """Python's result, in the folder of the tests, with more environment variables. It must succeed."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (kernels, ROOT))), **variables}
    result = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT / "tests", env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result
