"""Faults in sort_by_key."""

import math

import torch

from mutants import mutant
from mutants.memory import bits, flip, gather, misread
from mutants.right import each


def end_bit(call):
    return 8 * call.x.element_size() if call.end_bit is None else call.end_bit


def is_partial(call):
    return 0 <= call.begin_bit < end_bit(call) < 8 * call.x.element_size()


def by_key(call, keys):
    order = call.right(keys, torch.arange(len(keys)))[1]
    return each(lambda array: gather(array, 0, order), call.inputs)


@mutant("sort_by_key", "pairs.order")
def end_bit_is_inclusive(call):
    if is_partial(call):
        return call.right(end_bit=call.end_bit + 1)


@mutant("sort_by_key", "pairs.order")
def last_pass_of_a_long_input_takes_a_whole_digit(call):
    if is_partial(call) and len(call.x) > 4096:
        whole = call.begin_bit + 8 * math.ceil((call.end_bit - call.begin_bit) / 8)
        return call.right(end_bit=min(whole, 8 * call.x.element_size()))


@mutant("sort_by_key", "pairs.order")
def short_inputs_ignore_begin_bit(call):
    if 0 < call.begin_bit <= end_bit(call) and len(call.x) <= 32:
        return call.right(begin_bit=0)


@mutant("sort_by_key", "pairs.order")
def end_bit_of_zero_means_the_whole_key(call):
    if call.end_bit == 0:
        return call.right(end_bit=None)


@mutant("sort_by_key", "pairs.order")
def mask_of_64_bit_keys_is_built_in_32_bits(call):
    if is_partial(call) and call.begin_bit < 32 < call.end_bit:
        return call.right(end_bit=32)


@mutant("sort_by_key", "pairs.order")
def descending_with_a_wide_payload_reverses_ties(call):
    if call.descending and call.inputs[1].element_size() == 8 and len(call.x) > 256:
        return each(lambda result: flip(result, 0), call.right(descending=False))


@mutant("sort_by_key", "pairs.order")
def partial_range_of_floats_reads_their_raw_bits(call):
    if is_partial(call) and call.x.is_floating_point():
        return by_key(call, bits(call.x))


@mutant("sort_by_key", "pairs.order")
def keys_come_back_masked(call):
    if is_partial(call) and call.x.dtype == torch.int32:
        return call.with_values(lambda keys: keys & (2**call.end_bit - 1))


@mutant("sort_by_key", "pairs.order")
def payload_takes_the_step_of_the_keys(call):
    keys, values = call.inputs
    if keys.stride() != values.stride():
        return call.right(keys, misread(values, keys.stride()))


@mutant("sort_by_key", "pairs.order")
def int64_payload_travels_as_int32(call):
    keys, values = call.inputs
    if values.dtype == torch.int64:
        return call.right(keys, values.int().long())
