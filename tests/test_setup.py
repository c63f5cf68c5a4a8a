"""The set-up script and the install hint choose the same CUDA extra, from a stand-in for the driver."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gputree.engine import driver

ENVIRONMENT = Path(__file__).parents[1] / "scripts" / "environment.sh"
OLD_BANNER = "| NVIDIA-SMI 580.65.06    Driver Version: 580.65.06    CUDA Version: {}.0     |"
NEW_BANNER = "| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02    CUDA UMD Version: {}.3     |"
MACHINES = [
    (OLD_BANNER, 12, ["9.0"], "cuda12"),
    (OLD_BANNER, 13, ["9.0"], "cuda13"),
    (NEW_BANNER, 13, ["12.0"], "cuda13"),
    (NEW_BANNER, 14, ["7.5"], "cuda13"),
    (OLD_BANNER, 13, ["7.0"], "cuda12"),
    (OLD_BANNER, 13, ["10.0", "6.1"], "cuda12"),
    (NEW_BANNER, 13, [], "cuda13"),
]


def script_chooses(folder, banner, cards, status=0):
    if os.name != "posix" or not shutil.which("bash"):
        pytest.skip("the scripts need bash")
    listed = "\n".join(cards) or "[N/A]"
    program = folder / "nvidia-smi"
    program.write_text(f'#!/bin/sh\n[ $# = 0 ] && echo "{banner}" || echo "{listed}"\nexit {status}\n')
    program.chmod(0o755)
    return subprocess.check_output(
        ["bash", "-euc", f'. "{ENVIRONMENT}"; cuda_extra none'],
        env=os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"},
        text=True,
    ).strip()


@pytest.mark.parametrize(("banner", "version", "cards", "extra"), MACHINES)
def test_the_script_suits_the_driver_and_the_oldest_card(tmp_path, banner, version, cards, extra):
    assert script_chooses(tmp_path, banner.format(version), cards) == extra


def test_the_script_picks_none_without_a_usable_driver(tmp_path):
    assert script_chooses(tmp_path, OLD_BANNER.format(11), ["7.5"]) == "none"
    assert script_chooses(tmp_path, "NVIDIA-SMI has failed", [], status=9) == "none"


class Library:
    """The driver's calls, which answer through their first argument."""

    def __init__(self, version, cards):
        self.cuInit = lambda flags: 0
        self.cuDriverGetVersion = self.answering(lambda: 1000 * version + 20)
        self.cuDeviceGetCount = self.answering(lambda: len(cards))
        self.cuDeviceGet = self.answering(lambda index: index)
        self.cuDeviceGetAttribute = self.answering(
            lambda attribute, card: int(cards[card.value].split(".")[attribute - 75])
        )

    @staticmethod
    def answering(function):
        return lambda result, *arguments: setattr(result._obj, "value", function(*arguments))


@pytest.mark.parametrize(("version", "cards", "extra"), [machine[1:] for machine in MACHINES])
def test_the_hint_agrees_with_the_script(monkeypatch, version, cards, extra):
    monkeypatch.setattr(driver, "_library", lambda: Library(version, cards))
    monkeypatch.setattr(driver, "version", driver.version.__wrapped__)
    assert driver.suitable_extra() == extra
