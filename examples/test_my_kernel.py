"""Tiebreak inside your own test file: one test for each suite."""

import torch

import tiebreak


def my_amax(x, dim=None, keepdim=False):
    return -torch.amin(-x, dim=dim, keepdim=keepdim)


@tiebreak.parametrize(my_amax, op="amax", dtypes=["float32"])
def test_my_amax(conformance):
    conformance()
