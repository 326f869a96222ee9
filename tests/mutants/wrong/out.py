"""`out` is written in the wrong place, left unwritten, replaced, or taken when it should not be."""

import torch

from mutants import mutant
from mutants.call import Delivered
from mutants.memory import HALVES, bits, is_integer, miswrite, packed_strides
from mutants.right import as_tuple, deliver, each, objection


def fits(call):
    """Whether there is an `out` that needs no resizing and no refusal."""
    if call.out is None:
        return False
    pairs = zip(as_tuple(call.right()), as_tuple(call.out), strict=True)
    return all(r.numel() and r.shape == o.shape and not objection(r, o) for r, o in pairs)


def is_unfit(call, reason):
    return call.out is not None and reason in as_tuple(each(objection, call.right(), call.out))


def written(call, write):
    """Calls `write(out, result)` for each result."""
    each(write, call.out, call.right())
    return Delivered(call.out)


def write_packed(out, result):
    miswrite(out, result, packed_strides(out.shape))


@mutant("sum", "out.bounds")
def loses_the_strides_without_keepdim(call):
    if call.dim is not None and not call.keepdim and fits(call):
        return written(call, write_packed)


@mutant("sort", "out.bounds")
def radix_path_for_long_integers_writes_packed(call):
    x = call.x
    if x.ndim == 1 and is_integer(x) and not call.descending and len(x) >= 32768 and fits(call):
        return written(call, write_packed)


@mutant("sort", "out.bounds")
def descending_halves_above_a_block_write_packed(call):
    if call.x.dtype in HALVES and call.descending and call.length > 1024 and fits(call):
        return written(call, write_packed)


@mutant("median", "out.bounds")
def indices_take_the_strides_of_the_values(call):
    if call.dim is not None and fits(call):
        return written(call, lambda out, result: miswrite(out, result, call.out[0].stride()))


@mutant("topk", "order.values")
def column_major_out_is_filled_by_rows(call):
    if call.x.ndim == 2 and not call.largest and fits(call) and call.out[0].T.is_contiguous():
        return written(call, write_packed)


@mutant("msort", "order.values")
def contiguous_out_takes_the_strides_of_a_transposed_input(call):
    x = call.x
    if x.ndim == 2 and x.T.is_contiguous() and fits(call) and call.out.is_contiguous():
        return written(call, lambda out, result: miswrite(out, result, x.stride()))


@mutant("amax", "out.bounds")
def half_results_are_stored_in_pairs(call):
    def write(out, result):
        miswrite(out, result, shift=1)
        out.copy_(result)

    if call.x.dtype in HALVES and fits(call) and call.out.is_contiguous() and call.out.numel() % 2:
        return written(call, write)


@mutant("argmin", "out.bounds")
def keepdim_drops_the_offset_of_out(call):
    if call.keepdim and fits(call):
        return written(call, lambda out, result: miswrite(out, result, shift=-out.storage_offset()))


@mutant("csr_t_matmul", "out.bounds")
def clears_out_with_one_memset(call):
    def write(out, result):
        write_packed(out, torch.zeros_like(result))
        out.copy_(result)

    if fits(call):
        return written(call, write)


@mutant("norm", "out.written")
def writes_to_a_contiguous_copy_of_out(call):
    if call.p == 1 and fits(call):
        return written(call, lambda out, result: out.contiguous().copy_(result))


@mutant("kthvalue", "out.written")
def rows_of_one_get_no_index(call):
    if call.length == 1 and fits(call):
        call.out[0].copy_(call.right().values)
        return Delivered(call.out)


@mutant("sum", "out.written")
def empty_rows_return_early(call):
    if call.length == 0 and fits(call):
        return Delivered(call.out)


@mutant("csr_t_matmul", "out.written")
def unused_columns_are_never_cleared(call):
    if fits(call):
        used = call.x.col_indices().long().unique()
        call.out[used] = call.right()[used]
        return Delivered(call.out)


@mutant("mean", "value.accurate")
def outer_axis_adds_to_what_out_held(call):
    if call.x.dtype == torch.float64 and not call.innermost and fits(call):
        return written(call, torch.Tensor.add_)


@mutant("std", "out.layout")
def strided_out_is_given_new_memory(call):
    if fits(call) and not call.out.is_contiguous():
        return written(call, torch.Tensor.set_)


@mutant("mode", "out.layout")
def keepdim_restrides_out(call):
    def write(out, result):
        out.as_strided_(out.shape, packed_strides(out.shape)).copy_(result)

    if call.keepdim and fits(call):
        return written(call, write)


@mutant("max", "out.identity")
def fills_out_but_returns_its_temporaries(call):
    if fits(call) and not as_tuple(call.out)[-1].is_contiguous():
        deliver(call.right(), call.out)
        return Delivered(call.right())


@mutant("logsumexp", "out.resize")
def resizes_to_the_shape_without_keepdim(call):
    if call.keepdim and call.out is not None and call.out.numel() == 0:
        return call.right(keepdim=False)


@mutant("argsort", "out.resize")
def empty_out_is_passed_over(call):
    if call.out is not None and call.out.numel() == 0:
        return Delivered(call.right())


@mutant("var", "out.shape")
def fills_the_start_of_a_larger_out(call):
    if is_unfit(call, "shape") and call.out.numel() >= call.batch:
        miswrite(call.out.as_strided((call.batch,), (1,)), call.right().reshape(-1))
        return Delivered(call.out)


@mutant("amin", "out.shape")
def checks_only_the_number_of_cells(call):
    if is_unfit(call, "shape") and call.out.numel() == call.batch:
        return written(call, lambda out, result: out.copy_(result.reshape(out.shape)))


@mutant("sort", "out.dtype")
def casts_the_values_to_any_out(call):
    if is_unfit(call, "dtype") and call.out[1].dtype == torch.int64:
        return written(call, torch.Tensor.copy_)


@mutant("topk", "out.dtype")
def checks_the_dtype_of_the_values_alone(call):
    if is_unfit(call, "dtype") and call.out[0].dtype == call.x.dtype:
        return written(call, torch.Tensor.copy_)


@mutant("nanmedian", "out.device", warns=True)
def takes_an_out_on_another_device(call):
    if is_unfit(call, "device"):
        return written(call, torch.Tensor.copy_)


@mutant("argmax", "out.expanded", warns=True)
def takes_an_expanded_out(call):
    if is_unfit(call, "expanded"):
        return written(call, miswrite)


@mutant("prod", "out.autograd", warns=True)
def takes_an_out_that_needs_a_gradient(call):
    if is_unfit(call, "autograd"):
        return written(call, lambda out, result: out.detach().copy_(result))


@mutant("min", "out.version", warns=True)
def writes_behind_the_version_counter(call):
    if fits(call):
        return written(call, lambda out, result: bits(out.data).copy_(bits(result)))
