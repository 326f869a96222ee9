"""An out ends up as if the result had been computed and then copied, or is refused untouched."""

import itertools
import random
import warnings

import pytest
import torch
from torch.testing import assert_close

from tiebreak import kernels
from tiebreak.kernels._overlap import Cells, overlap, overlaps_itself

POISON = -77


def view_in_poison(like):
    """A stepped view with its dims in reverse order, and the buffer that holds it."""
    buffer = like.new_full([2 * size + 1 for size in reversed(like.shape)] + [3], POISON)
    view = buffer[(slice(1, None, 2),) * like.dim() + (1,)]
    return view.permute(list(reversed(range(like.dim())))), buffer


def test_a_strided_out_is_written_in_place_and_nothing_around_it(call, distinct):
    x = distinct(3, 4, 5)
    expected = call.results(x)
    outs, buffers = zip(*map(view_in_poison, expected), strict=True)
    before = [(out.data_ptr(), out.stride(), out._version + 1) for out in outs]
    returned = call.into(x, outs)
    assert all(a is b for a, b in zip(returned, outs, strict=True))
    assert [(out.data_ptr(), out.stride(), out._version) for out in outs] == before
    assert_close(list(outs), expected)
    assert [int((each != POISON).sum()) for each in buffers] == [each.numel() for each in outs]


def test_an_empty_out_is_resized_silently_and_another_with_a_warning(call, distinct):
    x = distinct(3, 4, 5)
    expected = call.results(x)
    with warnings.catch_warnings(action="error"):
        assert_close(call.into(x, [each.new_empty(0) for each in expected]), expected)
    with pytest.warns(UserWarning, match="resized") as caught:
        assert_close(call.into(x, [each.new_empty(7, 1) for each in expected]), expected)
    assert {warning.filename for warning in caught} == {call.into.__code__.co_filename}


def test_an_out_within_the_input_gets_the_right_result(call, distinct):
    x = distinct(3, 4, 5)
    expected = call.results(x)
    first, *rest = expected
    inside = x.view(-1).view(first.dtype)[-first.numel() :].view(first.shape)
    assert_close(call.into(x, [inside, *map(torch.empty_like, rest)]), expected)


def test_an_input_is_sorted_onto_itself_or_its_transpose(distinct):
    for alias in (lambda x: x, torch.t):
        x = distinct(300, 300)
        expected = torch.sort(x)
        assert_close(kernels.sort(x, out=(alias(x), torch.empty_like(expected[1]))), expected)


def test_overlap_is_seen_through_another_storage():
    x = torch.randn(300, 300)
    expected = torch.msort(x)
    assert_close(kernels.msort(x, out=torch.from_numpy(x.numpy()).t()), expected)


def test_the_input_can_be_the_out_that_is_resized(distinct):
    x = distinct(3, 4)
    expected = x.sum(1)
    with pytest.warns(UserWarning, match="resized"):
        assert_close(kernels.sum(x, 1, out=x), expected)


def test_a_negative_bit_out_holds_the_result(distinct):
    x = distinct(3, 4)
    out = torch.complex(x, x).conj().imag
    kernels.msort(x, out=out)
    assert_close(out, torch.msort(x))


def test_outs_may_interleave(device):
    x = torch.tensor([30, 10, 20], device=device)
    both = torch.empty(3, 2, dtype=torch.int64, device=device)
    kernels.sort(x, out=(both[:, 0], both[:, 1]))
    assert both.tolist() == [[10, 1], [20, 2], [30, 0]]


@pytest.mark.parametrize(
    "views",
    [
        lambda buffer: (buffer[:3], buffer[:3]),
        lambda buffer: (buffer[:3], buffer[2:5]),
        lambda buffer: (buffer[0:6:2], buffer[1:8:3]),
        lambda buffer: (buffer[:0], buffer[2:5]),
        lambda buffer: (buffer.new_empty(0),) * 2,
        lambda buffer: buffer.new_empty(2, 0).unbind(),
    ],
)
def test_outs_that_share_a_cell_or_would_once_resized_are_refused(device, views):
    buffer = torch.full((8,), POISON, device=device)
    outs = views(buffer)
    shapes = [out.shape for out in outs]
    with pytest.raises(RuntimeError, match="overlap"):
        kernels.sort(torch.tensor([30, 10, 20], device=device), out=outs)
    assert (buffer == POISON).all() and [out.shape for out in outs] == shapes


BAD_INDICES = {
    "dtype": lambda good: good.int(),
    "device": lambda good: good.to("meta"),
    "share one memory": lambda good: good[:1].expand(3, 4),
    "share one": lambda good: good.as_strided((3, 4), (2, 1)),
    "inference": torch.inference_mode()(torch.clone),
    "strided": lambda good: good.to_sparse(),
    "torch.Tensor": lambda good: None,
}


@pytest.mark.parametrize("words", BAD_INDICES)
def test_a_bad_out_is_refused_before_the_other_is_resized(distinct, words):
    x = distinct(3, 4)
    values = x.new_empty(0)
    with pytest.raises((RuntimeError, TypeError), match=words):
        kernels.sort(x, out=(values, BAD_INDICES[words](x.long())))
    assert values.shape == (0,)


def test_an_out_that_cannot_grow_is_refused_before_the_other_is_resized():
    values, fixed = torch.empty(0), torch.frombuffer(bytearray(8), dtype=torch.int64)
    with pytest.raises(RuntimeError, match="cannot become"):
        kernels.sort(torch.randn(5), out=(values, fixed))
    assert values.shape == (0,)


def test_out_refuses_gradients_unless_they_are_off(call, distinct):
    x = distinct(3, 4, 5)
    expected = call.results(x)
    outs = [torch.zeros_like(each) for each in expected]
    if outs[0].is_floating_point():
        with pytest.raises(RuntimeError, match="requires grad"):
            call.into(x.clone().requires_grad_(), outs)
        with pytest.raises(RuntimeError, match="requires grad"):
            call.into(x, [outs[0].requires_grad_(), *outs[1:]])
        assert not outs[0].any()
    with torch.no_grad():
        assert_close(call.into(x.requires_grad_(), outs), expected)


def test_autograd_notices_that_a_saved_tensor_was_an_out(distinct):
    weight, saved = distinct(4).requires_grad_(), distinct(4)
    loss = (weight * saved).sum()
    kernels.sum(distinct(3, 4), 0, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_lazy_clone_given_as_out_leaves_its_source_alone(distinct):
    x = distinct(3, 4)
    before = x.clone()
    assert_close(kernels.msort(x, out=torch._lazy_clone(x)), torch.msort(before))
    assert_close(x, before)


def test_overlap_agrees_with_listing_the_cells():
    draw, buffer = random.Random(0), torch.arange(200)

    def view():
        rank = draw.randint(1, 3)
        shape, strides = draw.choices(range(1, 5), k=rank), draw.choices(range(12), k=rank)
        return buffer.as_strided(shape, strides, draw.randrange(10))

    for a, b in itertools.pairwise(view() for _ in range(1000)):
        cells = set(a.flatten().tolist())
        assert overlaps_itself(a) == (len(cells) < a.numel())
        assert overlap(Cells.of(a), Cells.of(b)) == (not cells.isdisjoint(b.flatten().tolist()))
