"""A pooling window, as the attributes of a node or as padding before one."""

from dataclasses import dataclass, replace
from typing import Any

from torch_ops.onnx._graph import Value, check_static, counting, ints, is_size_of, op, refuse, size


@dataclass(frozen=True)
class _Axis:
    kernel: int
    stride: int
    dilation: int
    before: int = 0
    after: int = 0
    overhang: int = 0  # ceil_mode, as more padding after, which never counts in an average

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def fixed_same_padding(self, input_size: object) -> int | None:
        """The total, unless it depends on a size that is known only at run time."""
        if self.stride == 1 or self.extent == 1:
            return self.extent - 1
        if isinstance(input_size, int):
            return max(self.extent - 1 - (input_size - 1) % self.stride, 0)
        return None


class Window:
    """One call's window. ``same`` is ONNX's ``auto_pad`` while the padding is not in ``axes``.

    ONNX's windows are constants. One that is known only at run time must span ``whole_axes`` of
    the batched input, which are reduced first, and in ``axes`` have a kernel of 1.
    """

    def __init__(
        self,
        operator: str,
        input: Value,
        kernel_size: list[Any],
        stride: list[Any],
        padding: list[Any],
        dilation: list[int],
        ceil_mode: bool,
        auto_pad: str,
        allows_auto_pad: bool = True,
    ) -> None:
        self.operator = operator
        self.allows_auto_pad = allows_auto_pad
        self.rank = rank = len(kernel_size)
        check_static(operator, "dilation", *dilation)
        mode = auto_pad.upper()
        self.same = {"SAME": "SAME_UPPER", "EXPLICIT": None, "VALID": None}.get(mode, mode)
        self.counts_padding_by_default = self.same is None

        self.axes: list[_Axis] = []
        self.whole_axes: list[int] = []
        is_dynamic = not all(isinstance(n, int) for n in [*kernel_size, *stride, *padding])
        sides = len(padding) // rank
        pairs = [padding[sides * axis : sides * (axis + 1)] or [0] for axis in range(rank)]
        steps = zip(kernel_size, stride or kernel_size, dilation or [1] * rank, pairs, strict=True)
        for number, (kernel, step, spacing, pair) in enumerate(steps):
            spans_axis = is_size_of(kernel, input, number - rank) and spacing == 1
            is_one_step = not self.same or is_size_of(step, input, number - rank)
            if is_dynamic and spans_axis and is_one_step and all(pad == 0 for pad in pair):
                self.whole_axes.append(number + 2)
                kernel = step = 1
            if not all(isinstance(n, int) for n in [kernel, step, *pair]):
                refuse(
                    operator,
                    "ONNX's windows are constants, so one that depends on a dynamic size must "
                    f"span its whole axis without padding, which that of spatial axis {number} "
                    "does not; make the size static, or use adaptive pooling",
                )
            axis = _Axis(kernel, step, spacing if kernel > 1 else 1, pair[0], pair[-1])
            if ceil_mode and mode == "EXPLICIT":
                axis = replace(axis, overhang=min(step - 1, axis.extent - 1 - axis.after))
            self.axes.append(axis)
        if self.same and not self.fits_one_node:
            self._fix_same_padding(input.shape[-rank:])

    def _fix_same_padding(self, sizes: list[object]) -> None:
        fixed = []
        for axis, input_size in zip(self.axes, sizes, strict=True):
            total = axis.fixed_same_padding(input_size)
            if total is None:
                return
            before = (total + (self.same == "SAME_LOWER")) // 2
            fixed.append(replace(axis, before=before, after=total - before))
        self.axes, self.same = fixed, None

    def each(self, field: str) -> list[int]:
        return [getattr(axis, field) for axis in self.axes]

    @property
    def has_only_whole_axes(self) -> bool:
        return bool(self.whole_axes) and set(self.each("kernel") + self.each("stride")) == {1}

    def whole_sizes(self) -> list[int | None]:
        """The whole axes, as the size of an adaptive pool."""
        return [1 if axis + 2 in self.whole_axes else None for axis in range(self.rank)]

    @property
    def is_dilated(self) -> bool:
        return max(self.each("dilation")) > 1

    @property
    def fits_one_node(self) -> bool:
        """ONNX Runtime's SAME ignores dilation, and crops when the kernel is below the stride.

        It also refuses padding as large as the kernel, however far dilation spreads that.
        """
        if self.same:
            covers = all(axis.kernel >= axis.stride for axis in self.axes)
            return self.allows_auto_pad and covers and not self.is_dilated
        return all(max(a.before, a.after + a.overhang) < a.kernel for a in self.axes)

    def attributes(self) -> dict[str, Any]:
        """Those of a node that does not pad."""
        dilations = {"dilations": self.each("dilation")} if self.is_dilated else {}
        return {"kernel_shape": self.each("kernel"), "strides": self.each("stride"), **dilations}

    def padding_attributes(self) -> dict[str, Any]:
        if self.same:
            return {"auto_pad": self.same}
        return {"pads": self.each("before") + [axis.after + axis.overhang for axis in self.axes]}

    def padding(self, input: Value) -> tuple[Value, Value]:
        """The amounts before and after each spatial axis, less the overhang, at run time."""
        if not self.same:
            return ints(*self.each("before")), ints(*self.each("after"))
        last_cells = op.Sub(op.Shape(input, start=-self.rank), 1)
        covered = op.Add(op.Mod(last_cells, ints(*self.each("stride"))), 1)
        total = op.Max(op.Sub(ints(*self.each("extent")), covered), ints(0))
        before = op.Div(op.Add(total, int(self.same == "SAME_LOWER")), 2)
        return before, op.Sub(total, before)

    def unfolded(self, padded: Value, number: int) -> Value:
        """With this axis of a padded, batched tensor as two: its windows, and then their cells."""
        axis = self.axes[number - 2]
        count = op.Add(op.Div(op.Sub(size(padded, number), axis.extent), axis.stride), 1)
        starts = op.Unsqueeze(op.Mul(counting(count), axis.stride), ints(1))
        taps = op.Mul(counting(ints(axis.kernel)), axis.dilation)
        return op.Gather(padded, op.Add(starts, taps), axis=number)

    def _pad(self, input: Value, amounts: Value, value: Value | float) -> Value:
        return op.Pad(input, amounts, value, ints(*range(2, 2 + self.rank)))

    def pad_without_overhang(self, input: Value, value: Value | float) -> Value:
        return self._pad(input, op.Concat(*self.padding(input), axis=0), value)

    def pad(self, input: Value, value: Value | float, overhang_value: Value | float) -> Value:
        """Pads a batched tensor, so that a node without padding sees every window."""
        padded = self.pad_without_overhang(input, value)
        if not any(self.each("overhang")):
            return padded
        return self._pad(padded, ints(*[0] * self.rank, *self.each("overhang")), overhang_value)
