"""Finding the candidate of one node and variable on the CPU."""

from ..rules.cuts import bar_for, report_gain
from ..rules.factors import divide_levels
from ..rules.subsets import Piece
from ..rules.windows import segment_of
from ..work import open_work
from .buckets import fill_buckets
from .cuts import search_classes, search_single


def search_single_cuts(address: int, node: int, variable: int, for_surrogate: int, worker: int) -> None:
    work = open_work(address)
    best, scratch = work.candidates[work.fronts[node].candidates + variable], worker * work.scratch_width
    segment = segment_of(work, node, variable, for_surrogate)
    search_single(work, node, segment, bar_for(work, node, variable), best, work.scratch[scratch:])
    if not for_surrogate:
        report_gain(work, node, variable, best.gain)


def search_class_cuts(address: int, node: int, variable: int, _for_surrogate: int, worker: int) -> None:
    work = open_work(address)
    best, scratch = work.candidates[work.fronts[node].candidates + variable], worker * work.scratch_width
    segment = segment_of(work, node, variable, 0)
    search_classes(work, node, segment, bar_for(work, node, variable), best, work.scratch[scratch:])
    report_gain(work, node, variable, best.gain)


def search_levels(address: int, node: int, variable: int, for_surrogate: int, worker: int) -> None:
    work = open_work(address)
    best, scratch = work.candidates[work.fronts[node].candidates + variable], worker * work.scratch_width
    segment, bar = segment_of(work, node, variable, for_surrogate), bar_for(work, node, variable)
    best.position = fill_buckets(work, node, variable, segment)
    divide_levels(work, node, variable, segment, bar, work.scratch[scratch:], Piece(0, 1))
    if not for_surrogate:
        report_gain(work, node, variable, best.gain)
