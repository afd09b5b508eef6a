"""Rules that hold for every operator in the table."""

import itertools

import numpy as np
import pytest
import torch

from tests.support import reference
from tests.support.helpers import (
    ANY_STRIDES,
    COMPLEX,
    FLOATS,
    LAYOUTS,
    MOVABLE,
    ORDERED,
    as_tuple,
    assert_may_change_in_place,
    assert_rounded,
    assert_same,
    channels_last,
    contiguous,
    is_channels_last,
    ops,
    plain,
    reversed_axes,
    sliced,
    small_integers,
    to_numpy,
    unaligned,
)
from tests.support.samples import DIFFERENTIABLE, SAMPLES, each
from torch_ops._records import RECORDS


def expected_results(sample, x, rest=None):
    arguments = map(plain, (x, *(sample.rest() if rest is None else rest)))
    return as_tuple(getattr(reference, sample.op)(*arguments, **sample.options))


def value_and_gradient(function, x, make_grad=torch.ones_like):
    x = x.detach().requires_grad_()
    output = function(x)
    return output, torch.autograd.grad(output, x, make_grad(output))[0]


def test_every_public_operator_has_samples():
    assert {name for name, record in RECORDS.items() if record.is_public} == {s.op for s in SAMPLES}


def test_every_operator_on_tensors_has_a_record():
    names = [name.split("::") for name in torch._C._dispatch_get_all_op_names()]
    schemas = {
        op: str(getattr(ops, op).default._schema) for space, op in names if space == "torch_ops"
    }
    on_tensors = {op for op, schema in schemas.items() if "Tensor" in schema}
    shortcuts = {"_known_in_range", "_updated_directly"}  # which return no tensor
    assert {op for op in on_tensors if not op.startswith("_may_stand_in_for_")} == {
        *RECORDS,
        *shortcuts,
    }


@pytest.mark.parametrize(
    ("names", "dtypes"),
    [
        ("max_pool max_pool_with_indices depthwise_max_pool", ORDERED),
        ("min_pool min_pool_with_indices", ORDERED),
        ("adaptive_max_pool adaptive_max_pool_with_indices max_unpool", ORDERED),
        ("avg_pool adaptive_avg_pool lp_pool", FLOATS),
        ("quantized_avg_pool", [torch.uint8, torch.int8]),
        (
            "gather gather_nd max_pool_grad max_pool_grad_grad depth_to_space space_to_depth",
            MOVABLE,
        ),
        ("gather_elements scatter scatter_nd scatter_elements", MOVABLE),
        ("gather_reduce gather_scatter", [d for d in MOVABLE if d in ORDERED + COMPLEX]),
        ("gather_reduce_with_indices gather_scatter_with_indices", ORDERED),
        ("scatter_with_indices scatter_elements_with_indices", ORDERED),
        ("gather_dot", [*FLOATS, torch.int32, torch.int64, *COMPLEX]),
        ("scatter_softmax", FLOATS),
    ],
)
def test_the_records_have_the_documented_dtypes(names, dtypes):
    """The other tests take their dtypes from the records."""
    for name in names.split():
        assert [dtype for dtype in MOVABLE if str(dtype) in RECORDS[name].dtypes] == dtypes


def refuses_some_dtypes(sample):
    by_record = not set(map(str, MOVABLE)) <= set(sample.record.dtypes)
    return by_record or sample.options.get("reduce", "last") != "last"


@each(list(filter(refuses_some_dtypes, SAMPLES)))
@pytest.mark.may_launch_nothing
def test_every_other_dtype_is_refused(device, sample):
    for dtype in set(MOVABLE) - set(sample.dtypes):
        with pytest.raises(TypeError, match=f"{sample.op}: .*, but is {dtype}"):
            sample.function(device)(torch.zeros(sample.shape, dtype=dtype, device=device))


@each(SAMPLES)
def test_every_dtype_matches_the_reference(device, sample):
    for dtype in sample.dtypes:
        x = sample.layout(small_integers(sample.shape, dtype, device))
        results = as_tuple(sample.operator(x, *sample.rest(device), **sample.options))
        assert results[0].dtype == sample.result_dtype(dtype)
        for result, expected in zip(results, expected_results(sample, x), strict=True):
            (assert_rounded if sample.rounds else assert_same)(result, expected)


@each(SAMPLES)
def test_inputs_are_neither_changed_nor_aliased(device, sample):
    arguments = [sample.input(device), *sample.rest(device)]
    tensors = [a for a in arguments if torch.is_tensor(a)]
    copies = [tensor.clone() for tensor in tensors]
    for result in as_tuple(sample.operator(*arguments, **sample.options)):
        result.fill_(77)
    for tensor, copy in zip(tensors, copies, strict=True):
        assert_same(tensor, copy)


def expanded(x):
    return x[:1].expand(x.shape)


def overlapping(x):
    return x.flatten().as_strided(x.shape, [1] * x.dim())


def lazily_negated(x):
    return torch._neg_view(x)


def odd_unit_strides(x):
    return x.as_strided(
        x.shape, [977 if n == 1 else s for n, s in zip(x.shape, x.stride(), strict=True)]
    )


UNUSUAL = [sliced, reversed_axes, unaligned, expanded, overlapping, lazily_negated]


@each(SAMPLES)
@pytest.mark.parametrize("view", UNUSUAL)
def test_unusual_tensors_give_the_plain_result(device, sample, view):
    x = view(sample.input(device))
    dense = contiguous(x).resolve_neg()
    function = sample.function(device)
    torch.testing.assert_close(function(x), function(dense))
    if x.is_floating_point():
        grad = view(torch.randn_like(function(dense)))
        actual = value_and_gradient(function, x, lambda _: grad)[1]
        expected = value_and_gradient(function, dense, lambda _: contiguous(grad).resolve_neg())[1]
        torch.testing.assert_close(actual, expected)


@each([sample for sample in SAMPLES if torch.complex64 in sample.dtypes])
def test_lazy_conjugation(device, sample):
    x = sample.input(device, torch.complex64).conj()
    assert_same(sample.function(device)(x), expected_results(sample, x)[0])


def test_gather_does_not_copy_a_lazily_conjugated_or_negated_table(device):
    table = torch.tensor([1 + 2j, 3 - 4j], device=device).expand(2**40, 2).conj()
    last = torch._neg_view(torch.tensor([1 - 2**40], device=device))
    assert ops.gather(table, last, out_of_range="zero").tolist() == [[1 - 2j, 3 + 4j]]
    assert table.imag.is_neg()
    assert ops.gather(table.imag, last).tolist() == [[-2, 4]]


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 3, 4, 3, 3)])
def test_the_layout_is_the_one_that_pytorch_suggests(shape):
    for order in itertools.permutations(range(len(shape))):
        x = torch.zeros(shape).permute(order)
        for view in (x, x[:, :1].expand_as(x), *[x[..., ::2]] * (x.shape[-1] > 2)):
            suggested = torch._prims_common.suggest_memory_format(view)
            result = ops.max_pool(view, [1] * (x.dim() - 2))
            assert result.is_contiguous(memory_format=suggested), view.stride()


def with_each_unit_stride(x):
    choices = [
        (0, 1, 977) if size == 1 else (stride,)
        for size, stride in zip(x.shape, x.stride(), strict=True)
    ]
    return [x.as_strided(x.shape, strides) for strides in itertools.product(*choices)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "shape",
    [(1, 4, 2, 2), (2, 1, 2, 2), (2, 4, 1, 1), (1, 4, 1, 2), (2, 4, 1), (1, 1, 2), (1, 8, 2, 1, 1)],
    ids=str,
)
def test_the_strides_of_axes_of_size_one_never_decide_a_layout(device, shape, layout):
    """Inductor holds them to be free, and reads a result in the layout that Meta gave."""
    rank = len(shape) - 2
    growing = ([2] * rank, [1] * rank, [1] * rank)
    functions = [
        lambda x: ops.max_pool(x, *growing),
        lambda x: ops.max_pool_with_indices(x, *growing)[1],
        lambda x: ops.avg_pool(x, *growing),
        lambda x: ops.space_to_depth(x, list(shape[2:])),
        lambda x: ops.depth_to_space(x, [min(shape[1], 2)] + [1] * (rank - 1)),
        lambda x: ops.depthwise_max_pool(x, 1),
        lambda x: ops.max_pool_grad_grad(x, x.new_zeros(*shape[:2], *[2] * rank).long()),
    ]
    is_clear = layout is channels_last and shape[1] > 1 and max(shape[2:]) > 1
    has_layout = is_channels_last if is_clear else torch.Tensor.is_contiguous
    for where in (device, "meta"):
        for x in with_each_unit_stride(layout(torch.zeros(shape, device=where))):
            assert all(has_layout(function(x)) for function in functions), x.stride()


@each([sample for sample in SAMPLES if len(sample.shape) > 2])
def test_a_permuted_input_gives_a_dense_result(device, sample):
    x, function = sample.input(device), sample.function(device)
    for order in itertools.permutations(range(x.dim())):
        result = function(contiguous(x.permute(order)).movedim(tuple(range(x.dim())), order))
        assert result.is_contiguous() or is_channels_last(result)
        torch.testing.assert_close(result, function(x))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_axes_of_size_one_may_have_any_stride(device, layout):
    for shape in [(1, 4, 1, 6), (2, 1, 4, 1), (1, 1, 2, 2)]:
        x = layout(torch.randn(shape, device=device))
        odd = odd_unit_strides(x)
        window = {"kernel_size": [2, 2], "auto_pad": "same"}
        assert_same(ops.max_pool(odd, **window), reference.max_pool(to_numpy(x), **window))
        assert_same(ops.gather(odd, torch.tensor([0, 0], device=device), 2), x[:, :, [0, 0]])
        blocks = [min(size, 2) for size in shape[2:]]
        assert_same(ops.space_to_depth(odd, blocks), reference.space_to_depth(to_numpy(x), blocks))


@each(DIFFERENTIABLE)
def test_a_gradient_with_no_strides(device, sample):
    x = sample.input(device).requires_grad_()
    sample.function(device)(x).sum().backward()
    assert_same(x.grad, value_and_gradient(sample.function(device), x)[1])


@each(SAMPLES)
def test_meta_gives_the_real_shapes_and_strides(device, sample):
    for layout in ANY_STRIDES + [channels_last] * (len(sample.shape) > 2):
        described = []
        for where in (device, "meta"):
            x = layout(sample.input(where))
            results = as_tuple(sample.operator(x, *sample.rest(where), **sample.options))
            if x.is_floating_point():
                results += value_and_gradient(sample.function(where), x)
            described.append([(r.shape, r.stride(), r.dtype) for r in results])
        assert described[0] == described[1]


def data_decides_the_layout(sample):
    return len(sample.shape) > 2 and sample.record.layout_of in (
        "",
        sample.operator.default._schema.arguments[0].name,
    )


@each([sample for sample in SAMPLES if data_decides_the_layout(sample)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_and_gradients_keep_the_layout(device, sample, layout):
    keeps = layout is channels_last and sample.is_batched and sample.record.layout_of
    has_layout = is_channels_last if keeps else torch.Tensor.is_contiguous
    x = layout(sample.input(device))
    assert all(
        map(has_layout, as_tuple(sample.operator(x, *sample.rest(device), **sample.options)))
    )
    if x.is_floating_point() and sample.is_batched:
        for grad_layout in LAYOUTS:
            gradient = value_and_gradient(
                sample.function(device), x, lambda y, to=grad_layout: to(torch.ones_like(y))
            )[1]
            assert has_layout(gradient)


@each(SAMPLES)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.may_launch_nothing
def test_empty_tensors(device, sample, axis):
    """An empty batch or no channels, or for a gather, no indices or empty slices."""
    for dtype in sample.dtypes:
        x, rest = sample.input(device, dtype), sample.rest(device)
        if sample.record.split == "edges":
            x, *rest = (
                a.unsqueeze(-2)[..., :0, :] if getattr(a, "ndim", 0) > 1 else a for a in (x, *rest)
            )
        elif "_elements" in sample.op:
            empty = (sample.named["axis"] + 1) % x.dim()
            x, rest[0] = x.narrow(empty, 0, 0), rest[0].narrow(empty, 0, 0)
        elif sample.record.split == "scatter":
            x = x.unsqueeze(1 + (sample.named.get("axis") != -1) * (x.dim() - 1))
            x = x.narrow(x.shape.index(1), 0, 0)
        elif sample.record.split == "gather":
            batched = sample.named["batch_dims"] > 0
            if axis == 1:
                x = x.unsqueeze(-1)[..., :0] if sample.named.get("axis") != -1 else x[:0]
            else:
                x, rest[0] = x[:0] if batched else x, torch.atleast_1d(rest[0])[:0]
        elif axis == 0 or (sample.is_batched and x.dim() > 1):
            x, *rest = (a.narrow(axis, 0, 0) if torch.is_tensor(a) else a for a in (x, *rest))
        else:
            x = x[:0]
        expected = expected_results(sample, x, rest)[0]
        x.requires_grad_(dtype.is_floating_point or dtype.is_complex)
        result = as_tuple(sample.operator(x, *rest, **sample.options))[0]
        assert (result.shape, result.numel(), result.dtype) == (
            expected.shape,
            0,
            sample.result_dtype(dtype),
        )
        if x.requires_grad:
            assert_same(torch.autograd.grad(result, x, result.detach())[0], np.zeros(x.shape))


@each(SAMPLES)
def test_autocast_keeps_the_dtype(device, sample):
    for dtype in {torch.float32, torch.float16, torch.uint8} & set(sample.dtypes):
        x = sample.input(device, dtype)
        with torch.autocast(device, torch.bfloat16):
            result = sample.function(device)(x)
        assert result.dtype == sample.result_dtype(dtype)
        assert_same(result, sample.function(device)(x))


@each(SAMPLES)
def test_inference_mode(device, sample):
    x = sample.input(device)
    x.requires_grad_(x.is_floating_point())
    with torch.inference_mode():
        results = [sample.function(device)(tensor) for tensor in (x, x.clone())]
    for result in results:
        assert not result.requires_grad
        assert_same(result, sample.function(device)(x))


@each(SAMPLES)
def test_sparse_and_nested_tensors_are_refused(sample):
    x = sample.input()
    for tensor, cause in [
        (x.to_sparse(), "Sparse"),
        (torch.nested.nested_tensor(list(x)), "nested"),
    ]:
        with pytest.raises(TypeError, match=f"{sample.op}: .*{cause}"):
            sample.function()(tensor)


@each([sample for sample in SAMPLES if any(map(callable, sample.arguments))])
@pytest.mark.may_launch_nothing
def test_tensors_on_different_devices_are_refused(device, sample):
    with pytest.raises(RuntimeError, match=f"{sample.op}: all tensors must be on one device"):
        sample.function("meta")(sample.input(device))


@each(DIFFERENTIABLE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_result_is_no_view(device, sample, layout):
    x = sample.input(device)
    assert_may_change_in_place(sample.function(device), layout(x) if x.dim() > 2 else x)
