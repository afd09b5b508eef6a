"""Cases at the ends of each size's range: tiny calls, odd shapes, and axes that grow."""

from dataclasses import replace

from benchmarks.cases import Case

CF, CL = "channels_first", "channels_last"


def _pool(
    op: str, shape: list[int], layout: str, kernel: int, stride: int = 0, **rest: object
) -> Case:
    rank = len(shape) - 2
    window = {"kernel_size": [kernel] * rank, "stride": [stride or kernel] * rank}
    return replace(Case("", op, shape, layout=layout), **window | rest)


def _picks(shape: list[int], indices_shape: list[int], axis: int) -> Case:
    batch_dims = len(indices_shape) - 1
    return Case("", "gather", shape, indices_shape=indices_shape, axis=axis, batch_dims=batch_dims)


def _named(cases: dict[str, Case]) -> list[Case]:
    return [replace(case, name=name) for name, case in cases.items()]


def tiny() -> list[Case]:
    """Calls whose time is all overhead."""
    image = [1, 4, 4, 4]
    rows = Case("", "scatter", [8, 4], indices_shape=[8], size=4, reduce="sum")
    return _named(
        {
            "tiny_max_pool": _pool("max_pool", image, "", 2),
            "tiny_padded_max_pool": _pool("max_pool", image, "", 3, 2, padding=[1, 1]),
            "tiny_avg_pool": _pool("avg_pool", image, "", 2),
            "tiny_plane_avg_pool": _pool("avg_pool", [1, 1, 4, 4], "", 2),
            "tiny_padded_avg_pool": _pool("avg_pool", image, "", 3, 1, padding="same"),
            "tiny_lp_pool": _pool("lp_pool", image, "", 2, norm_type=2),
            "tiny_adaptive_avg": Case("", "adaptive_avg_pool", image, output_size=[3, 3]),
            "tiny_adaptive_max": Case("", "adaptive_max_pool", image, output_size=[3, 3]),
            "tiny_unpool": Case("", "max_unpool", image, output_size=[8, 8]),
            "tiny_gather": _picks([8, 4], [4], 0),
            "tiny_elements": Case("", "gather_elements", [8, 4], indices_shape=[4, 4]),
            "tiny_bags": Case("", "gather_reduce", [8, 4], indices_shape=[2, 4], reduce="sum"),
            "tiny_scatter": rows,
            "tiny_shuffle": Case("", "depth_to_space", image, block_size=2, mode="CRD"),
        }
    )


def cliffs() -> list[Case]:
    """Shapes that defeat the obvious way to vectorise, or to share the work between threads."""
    plane = [1, 12, 512, 512]
    return _named(
        {
            "large_window": _pool("avg_pool", [1, 32, 514, 514], CL, 257),
            "lone_large_window": _pool("max_pool", [1, 32, 514, 514], CL, 400),
            "lone_large_window_of_a_plane": _pool("max_pool", [1, 1, 2048, 2048], CF, 1500),
            "global_mean_of_12": _pool("avg_pool", plane, CL, 512),
            "global_max_of_12": _pool("max_pool", plane, CL, 512),
            "global_mean_of_3": _pool("avg_pool", [1, 3, 1024, 1024], CL, 1024),
            "global_mean_of_codes": _pool("avg_pool", [1, 1, 4096, 4096], CF, 4096, dtype="quint8"),
            "global_mean_of_12_codes": _pool("avg_pool", plane, CL, 512, dtype="quint8"),
            "long_mean": _pool("avg_pool", [1, 1, 2**20], CF, 131072, 32768),
            "long_max": _pool("max_pool", [1, 1, 2**20], CF, 131072, 32768),
            "long_adaptive": Case(
                "", "adaptive_avg_pool", [1, 1, 2**20], layout=CF, output_size=[7]
            ),
            "labels": _picks([4096, 1000], [4096, 1], 1),
            "three_labels": _picks([4096, 1000], [4096, 3], 1),
            "wide_groups": Case("", "depthwise_max_pool", [1024, 1024], kernel_size=[256]),
            "max_pool_grad": _pool("max_pool_grad", [8, 64, 56, 56], CL, 2),
            "dilated": _pool("max_pool", [16, 8, 40, 40], CL, 9, 4, dilation=4),
            "sparse_windows": _pool("avg_pool", [8, 16, 256, 256], CF, 2, 16, timed="train"),
            "sparse_pixels": _pool("avg_pool", [8, 16, 256, 256], CL, 2, 16, timed="train"),
            "scalars": _picks([1000], [10**6], 0),
            "scalars_of_a_large_table": _picks([10**6], [10**6], 0),
            "columns": _picks([500_000, 4], [2], 1),
        }
    ) + [
        replace(
            _pool("max_pool", [1, 1, 2, 2**power], CF, 2, timed="train"),
            name=f"long_row_{power}",
            stride=[2, 9],
        )
        for power in (20, 22, 24)
    ]


def sliding() -> list[Case]:
    """Windows that overlap so much, or cells so narrow, that arithmetic outweighs memory."""
    pyramids = [
        _pool(op, [4, 512, 20, 20], layout, kernel, 1, padding="same", name=f"{op}_{kernel}")
        for layout in (CF, CL)
        for op in ("max_pool", "avg_pool")
        for kernel in (5, 9, 13)
    ]
    narrow = {"padding": "same", "dtype": "bfloat16"}
    return pyramids + [
        _pool(
            "avg_pool", [16, 288, 35, 35], layout, 3, step, **narrow, name=f"bfloat16_mean_s{step}"
        )
        for layout in (CF, CL)
        for step in (1, 2)
    ]


def _grown(case: Case, name: str, **axes: int) -> Case:
    """Each keyword names a list field and the position in it that grows, or an int field."""

    def grow(value: int | list[int], axis: int) -> int | list[int]:
        if isinstance(value, int):
            return 10 * value
        return [10 * size if i == axis else size for i, size in enumerate(value)]

    changes = {field: grow(getattr(case, field), axis) for field, axis in axes.items()}
    return replace(case, name=f"{case.name} x10 {name}", **changes)


def scaling() -> list[Case]:
    """Cases beyond the cache, each followed by some in which one axis is ten times as long."""
    same = {"padding": "same"}
    train = {"timed": "train"}
    shuffle = Case("", "depth_to_space", [4, 256, 128, 128], block_size=2, mode="CRD")
    images = _named(
        {
            "max_pool": _pool("max_pool", [48, 64, 112, 112], CF, 3, 2, **same),
            "avg_pool": _pool("avg_pool", [48, 288, 35, 35], CL, 3, 1, **same),
            "thin_max_pool": _pool("max_pool", [2, 2, 2, 2**20], CF, 2, 9, **train),
            "few_channels": _pool("avg_pool", [1, 3, 1800, 1800], CL, 7, 5, **train),
            "adaptive_max": Case(
                "", "adaptive_max_pool", [8, 16, 300, 300], layout=CF, output_size=[7, 7], **train
            ),
            "shuffle": replace(shuffle, layout=CF),
        }
    )
    tokens, scalars, messages, bags = _named(
        {
            "gather": _picks([256, 196, 768], [256, 49], 1),
            "scalars": replace(_picks([4, 2**21], [4, 2**21], 1), **train),
            "scatter": Case(
                "", "scatter", [2**18, 40], indices_shape=[2**18], size=2**18, reduce="max"
            ),
            "bags": Case("", "gather_reduce", [2**18, 40], indices_shape=[2**18, 4], reduce="sum"),
        }
    )
    axes = ["batch", "channels", "height", "width"]
    return [
        *(
            grown
            for case in images
            for grown in [case, *(_grown(case, axis, shape=i) for i, axis in enumerate(axes))]
        ),
        tokens,
        _grown(tokens, "batch", shape=0, indices_shape=0),
        _grown(tokens, "lookups", indices_shape=1),
        _grown(tokens, "width", shape=2),
        scalars,
        _grown(scalars, "batch", shape=0, indices_shape=0),
        _grown(scalars, "lookups", indices_shape=1),
        _grown(scalars, "table", shape=1),
        messages,
        _grown(messages, "updates", shape=0, indices_shape=0),
        _grown(messages, "bins", size=0),
        _grown(messages, "width", shape=1),
        bags,
        _grown(bags, "bags", indices_shape=0),
        _grown(bags, "bag size", indices_shape=1),
        _grown(bags, "width", shape=1),
    ]
