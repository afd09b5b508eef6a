"""Applies the rules to a graph of Dynamo's.

A fusion computes its result where the chain ended. The rest of the chain is left in the graph,
where some nodes may still ask for its shapes, and Inductor drops it as dead code.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torch.fx import GraphModule, Node, Proxy
from torch.fx.node import map_arg
from torch.fx.proxy import GraphAppendingTracer

from torch_ops._fusion import rules
from torch_ops._fusion.findings import Finding
from torch_ops._fusion.nodes import example_of, place_of, replace_node, stock_name
from torch_ops._fusion.softmax import Stage, at_stage
from torch_ops._fusion.values import (
    ITS_STRIDES,
    Filled,
    Form,
    Fusion,
    Operand,
    Repeated,
    shape_name,
    share_memory,
)

_CHANGED = "they or their operands are changed meanwhile"
_OTHER_MODE = "they are made and used under different modes, such as no_grad"


@dataclass(eq=False)
class NodeValue:
    node: Node
    tracer: GraphAppendingTracer
    example: Tensor
    form: Form | None = None
    # The nodes that lead to this one's form, and that a fusion of it would leave unused.
    chain: set[Node] = field(default_factory=set)

    def get(self) -> Operand:
        return Proxy(self.node, self.tracer)

    def size(self, axis: int) -> Operand:
        return self.get().size(axis)


@dataclass
class Candidate:
    fusion: Fusion
    chain: set[Node]
    subject: str


def _data_operands(node: Node) -> Iterator[Node]:
    name = stock_name(node)
    for position, argument in enumerate((*node.args, *node.kwargs.values())):
        if rules.reads_data(name, position if position < len(node.args) else -1):
            found: list[Node] = []
            map_arg(argument, found.append)
            yield from found


def _changed_by(node: Node) -> list[Node]:
    """The operands that it may write to."""
    name, example, operands = stock_name(node), example_of(node), node.all_input_nodes
    has_side_effects = name.endswith(("setitem", "batch_norm", "instance_norm")) or (
        "embedding" in name and node.args[3:4] not in ((), (None,))  # max_norm
    )
    if not name or has_side_effects or node.kwargs.get("out") or node.kwargs.get("max_norm"):
        return operands
    if name.endswith("_") and example is None:
        return operands
    # Any other call in place has the very example of the operand that it changes.
    return [operand for operand in operands if example_of(operand) is example is not None]


def _changes_mode(node: Node) -> bool:
    """Such as that of gradients or of autocast. Those calls have no result to show."""
    name = getattr(node.target, "__name__", "")
    is_harmless = name == "setitem" or name.startswith(("_assert", "_check", "_foreach_"))
    return node.op == "call_function" and node.meta.get("example_value") is None and not is_harmless


def _reason_for(node: Node) -> str:
    if node.op == "output":
        return "they leave the graph"
    return f"they go through {stock_name(node) or 'other code'}"


class _Reader:
    """Goes through a graph once, in order."""

    def __init__(self, module: GraphModule) -> None:
        self.tracer = GraphAppendingTracer(module.graph)
        self.values: dict[Node, NodeValue] = {}
        self.candidates: dict[Node, Candidate] = {}
        self.subjects: dict[Node, str] = {}
        self.reasons: dict[Node, str] = {}

    def _value_of(self, node: Node) -> Any:
        return self.values.get(node, node)

    def read(self, node: Node) -> None:
        if (example := example_of(node)) is not None:
            self.values[node] = NodeValue(node, self.tracer, example)
        if node.op in ("placeholder", "get_attr"):
            return
        name, result = stock_name(node), self.values.get(node)
        arguments, options = map_arg((node.args, node.kwargs), self._value_of)
        outcome = rules.follow(name, arguments, options, result)
        links = [self.values[n] for n in _data_operands(node) if n in self.values]
        chain = set().union(*(value.chain for value in links if value.form is not None))

        if isinstance(outcome, Fusion) and result and name not in rules.UPDATES:
            outcome = outcome if result.example.is_contiguous() else ITS_STRIDES
        if isinstance(outcome, Fusion):
            subject = next((v.form.subject for v in links if v.form and v.form.subject), "")
            self.candidates[node] = Candidate(outcome, chain, subject)
            for step in getattr(outcome.spares, "chain", ()):
                self.subjects.pop(step, None)
        elif not isinstance(outcome, Form):
            for step in chain:
                self.reasons.setdefault(step, outcome or _reason_for(node))
            if isinstance(outcome, str) and not chain and result and result.example.dim() > 1:
                self.subjects[node] = f"messages of {shape_name(result.example.shape)}"
                self.reasons[node] = outcome
        self._forget(node)
        if isinstance(outcome, Form) and result:
            self._remember(result, outcome, chain)
            if name in rules.UPDATES:  # later nodes may know it as the destination
                self._remember(self._value_of(node.all_input_nodes[0]), outcome, chain | {node})

    def _remember(self, value: NodeValue, form: Form, chain: set[Node]) -> None:
        value.form = form
        if isinstance(form, Filled | Repeated) or at_stage(value, Stage.MAXIMA):
            return  # these are small, so it does not matter who else uses them
        for operand in form.reads:  # which are computed either way
            steps: set[Node] = getattr(operand, "chain", set())
            self.reasons |= dict.fromkeys(steps, "other messages are made from them")
            chain = chain - steps
        value.chain = chain | {value.node}
        if form.subject and not chain & self.subjects.keys():
            self.subjects[value.node] = form.subject

    def _forget(self, node: Node) -> None:
        changed = [self.values[n].example for n in _changed_by(node) if n in self.values]
        changes_mode = _changes_mode(node)
        for value in self.values.values() if changed or changes_mode else ():
            if value.form is None:
                continue
            held = [value.example, *(operand.example for operand in value.form.reads)]
            is_changed = any(share_memory(a, b) for a in held for b in changed)
            if is_changed or (changes_mode and value.chain):
                for step in value.chain:
                    self.reasons.setdefault(step, _CHANGED if is_changed else _OTHER_MODE)
                value.form = None


def _is_used_elsewhere(candidate: Candidate, inside: set[Node]) -> bool:
    readers = ((step, user) for step in candidate.chain for user in step.users)
    return any(user not in inside and step in _data_operands(user) for step, user in readers)


def fuse_chains(module: GraphModule) -> list[Finding]:
    reader = _Reader(module)
    for node in module.graph.nodes:
        reader.read(node)

    # Several fusions may share a chain, as when the same messages are summed and maximised.
    chosen = dict(reader.candidates)
    while True:
        inside = set(chosen).union(*(candidate.chain for candidate in chosen.values()))
        spoiled = [node for node, each in chosen.items() if _is_used_elsewhere(each, inside)]
        if not spoiled:
            break
        for node in spoiled:
            reader.reasons |= dict.fromkeys(chosen.pop(node).chain, "they are used elsewhere too")

    findings = [Finding(place_of(n), c.subject, c.fusion.operator) for n, c in chosen.items()]
    findings += [
        Finding(place_of(node), subject, reason=reader.reasons[node])
        for node, subject in reader.subjects.items()
        if node in reader.reasons and node not in inside
    ]
    for node, candidate in chosen.items():
        _apply(node, candidate.fusion, reader.values)
    return findings


def _apply(node: Node, fusion: Fusion, values: dict[Node, NodeValue]) -> None:
    with node.graph.inserting_before(node):
        result = fusion.compute()
        first: Any = node.args[0]
        if stock_name(node) in rules.UPDATES:
            destination = values[first].get()
            result = destination.add_(result) if fusion.adds else destination.copy_(result)
        elif fusion.adds:
            result = values[first].get() + result
    replace_node(node, result)
    if node in values:  # a later fusion may read it
        values[result.node] = values[node]
        values[node].node = result.node
