"""What keeps a mistake in the kernels from becoming a wrong result: typed blocks, and the checked mode."""

import os
import re

import numpy as np
import pytest

from gputree_kernels.blocks import Block, Strided, array, copy_bytes, host_address, integer
from gputree_kernels.records import NODE, SPLIT
from processes import run_python


class Example(Block):
    size = integer()
    values = array(np.float64)
    nodes = array(NODE)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("values", np.zeros(4, np.float32), "items of float64, not 4 of float32"),
        ("values", np.zeros(4, np.int64), "items of float64, not 4 of int64"),
        ("values", np.zeros(4, np.dtype(np.float64).newbyteorder()), "items of float64"),
        ("values", np.zeros(4)[::2], r"a contiguous array, not one with strides \(16,\)"),
        ("values", np.zeros((2, 3)).T, "a contiguous array"),
        ("values", Strided(np.zeros(4, np.float32)[::2]), "items of float64"),
        ("values", 8, "an array, not int"),
        ("values", [1.0], "an array, not list"),
        ("nodes", np.zeros(2, SPLIT), "items of"),
        ("nodes", np.zeros(NODE.itemsize, np.uint8), "items of"),
        ("size", 1.5, "an integer, not float"),
        ("size", np.zeros(1, np.int64), "an integer, not ndarray"),
    ],
)
def test_a_block_refuses_what_compiled_code_would_misread(field, value, message):
    block = Example()
    with pytest.raises(TypeError, match=f"Example.{field} takes {message}"):
        block.bind(**{field: value})
    assert not block.words.any()
    assert getattr(block, field) == 0


def test_a_block_takes_views_and_arrays_that_are_marked_as_strided():
    values, nodes = np.zeros(6)[::-2], np.zeros(3, NODE)[1:]
    block = Example(size=np.int32(3), values=Strided(values), nodes=nodes)
    assert block.words.tolist() == [3, values.ctypes.data, nodes.ctypes.data]
    assert block.values is values


def test_an_address_is_that_of_the_first_item_of_any_view():
    table = np.zeros((4, 6))
    for view in table, table.T[2:], table[::-1], np.broadcast_to(table[1], (3, 6)), np.empty(0, NODE):
        assert host_address(view) == view.ctypes.data


def test_bytes_are_copied_with_their_padding_and_never_past_the_target():
    source, target = np.full(2 * NODE.itemsize, 7, np.uint8).view(NODE), np.zeros(3, NODE)
    copy_bytes(target, source)
    assert target.view(np.uint8).tolist() == [7] * source.nbytes + [0] * NODE.itemsize
    with pytest.raises(ValueError, match="broadcast"):
        copy_bytes(source, target)


@pytest.mark.gpu
def test_a_block_takes_records_on_a_gpu_as_whole_items_of_bytes():
    import cupy

    raw = cupy.empty(2 * NODE.itemsize, np.uint8)
    assert Example(nodes=raw).words[2] == raw.data.ptr
    for fields in ({"nodes": raw[1:]}, {"values": raw}, {"values": cupy.empty(4, np.float64)[::2]}):
        with pytest.raises(TypeError, match="takes"):
            Example(**fields)


def test_no_fit_reaches_outside_an_array():
    assert run_python("checked_fits.py", GPUTREE_CHECKED="1").stdout == "inside\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="tries each overrun in a forked child")
def test_the_checked_mode_catches_planted_overruns():
    result = run_python("planted_overruns.py", GPUTREE_CHECKED="1")
    reports = re.findall("overrun in (.*)", result.stderr)
    assert result.stdout == "caught\n"
    assert reports[0] == "access: items 40:41 of 40"
    assert reports[-1].startswith(("partition: ", "append: "))  # whichever the processor reaches first
