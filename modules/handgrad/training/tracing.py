"""Tracing: record the tensor operations of an update once, and then run only those.

In a small network, the Python calls between the operations take a third of an update. A trace is
made from the model's own `gradients`, so no formula is written a second time.
"""

import operator
from collections.abc import Callable
from typing import Any

from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

# Their results depend on a tensor's shape and dtype, and not on its values.
METADATA_METHODS = {"__get__", "__len__", "dim", "size", "numel", "is_floating_point"}
# These take the same arguments as methods, and x.bmm(W) is a faster call than torch.ops.aten.bmm.
OPERATOR_METHODS = {"view", "expand", "permute", "bmm", "add", "sub", "mul", "sum", "relu", "sign"}


def trace_function(function: Callable[..., Any], uses_vmap: bool = False) -> Callable[..., Any]:
    """Return an equivalent of function(x, y) or function(x, y, lr), traced for each batch size.

    `function` may depend only on its arguments and on tensors that change in place, such as W.
    It must pass `lr` to torch unchanged.
    """
    traces: dict[int, Callable[..., Any]] = {}
    create: Any = create_vmap_trace if uses_vmap else create_trace

    def run_trace(x: Tensor, *arguments: Any) -> Any:
        if (sample_count := x.shape[-2]) not in traces:
            traces[sample_count] = create(function, x, *arguments)
        return traces[sample_count](x, *arguments)

    return run_trace


def create_trace(function: Callable[..., Any], x: Tensor, y: Tensor, *lr: float) -> Any:
    inputs = x, y, *(Placeholder(0) for _ in lr)  # at lr = 0, recording changes no weight
    with (tracer := Tracer(inputs)):
        result = function(*inputs)
    if not tracer.is_valid:
        return function
    tracer.graph.output(map_aggregate(result, tracer.get_node))
    fuse_updates(tracer, x)
    forward = fx.GraphModule({}, tracer.graph).forward
    arguments = [tracer.arguments[node] for node in tracer.graph.nodes if node.op == "placeholder"]
    captured = [tensor.detach() for tensor in arguments[len(inputs) :]]
    return lambda *inputs: forward(*inputs, *captured)


def create_vmap_trace(function: Callable[..., Any], x: Tensor, y: Tensor) -> Any:
    """`make_fx` records what vmap turns each operation into. It is much slower than `Tracer`."""
    module = make_fx(function)(x, y)
    for node in module.graph.nodes:
        if node.op != "call_function":
            continue
        name = node.target.__name__.partition(".")[0]
        if name in ("view", "expand") and get_layout(node) == get_layout(node.args[0]):
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
        elif name in OPERATOR_METHODS:
            node.op, node.target = "call_method", name
    module.recompile()
    return module.forward


def get_layout(node: fx.Node) -> tuple[Any, ...]:
    return node.meta["val"].shape, node.meta["val"].stride()


class Placeholder(float):
    """A number that stays an argument of the trace. Any other number becomes a constant."""


class Tracer(TorchFunctionMode):
    """Add each tensor operation to `graph`. `torch.fx.symbolic_trace` rejects `len(x)`."""

    def __init__(self, inputs: tuple[Any, ...]) -> None:
        super().__init__()
        self.graph, self.nodes = fx.Graph(), WeakTensorKeyDictionary()
        self.arguments: dict[fx.Node, Any] = {}
        self.is_valid, self.in_place_count = True, 0
        for value in inputs:
            self.get_node(value)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            node = self.add_operation(function, args, kwargs or {})
            self.in_place_count += result in self.nodes
            self.bind_node(result, node)
        elif function.__name__ not in METADATA_METHODS:
            self.is_valid = False  # as in `if loss > 1`, which another batch may decide otherwise
        return result

    def add_operation(self, function: Any, args: Any, kwargs: Any) -> fx.Node:
        name, (args, kwargs) = function.__name__, map_aggregate((args, kwargs), self.get_node)
        if name == "__get__":  # a property, such as x.T
            return self.graph.call_function(getattr, (*args, function.__self__.__name__))
        if function is getattr(Tensor, name, None):
            return self.graph.call_method(name, args, kwargs)
        return self.graph.call_function(function, args, kwargs)

    def get_node(self, value: Any) -> Any:
        """A value that no operation has produced, such as W, becomes the next argument."""
        if not isinstance(value, Tensor | Placeholder):
            return value
        if value not in self.nodes:
            node = self.graph.placeholder(f"argument{len(self.arguments)}")
            self.arguments[node] = value
            self.bind_node(value, node)
        return self.nodes[value]

    def bind_node(self, value: Any, node: fx.Node) -> None:
        self.nodes[value] = node
        if isinstance(value, Tensor):
            node.meta.update(shape=value.shape, storage=value.untyped_storage().data_ptr())


def fuse_updates(tracer: Tracer, x: Tensor) -> None:
    """Make W −= lr·(A @ B) one `addmm_`, and b −= lr·δ.sum(0) one `addmv_` of δᵀ with ones."""
    graph = tracer.graph
    updates = [node for node in graph.nodes if node.target == "sub_" and "alpha" in node.kwargs]
    if tracer.in_place_count > len(updates):
        return  # another in-place operation could change an operand before the update reads it
    parameters = {node.meta["storage"] for node in updates}
    for update in updates:
        parameter, gradient = update.args
        operands = gradient.all_input_nodes
        if len(gradient.users) > 1 or any(
            len(node.meta["shape"]) != 2 or node.meta["storage"] in parameters for node in operands
        ):
            continue
        with graph.inserting_before(update):
            if gradient.target == "matmul":
                update.target, update.args = "addmm_", (parameter, *gradient.args)
            elif gradient.target == "sum" and gradient.args[1:] == (0,) and not gradient.kwargs:
                ones = tracer.get_node(x.new_ones(operands[0].meta["shape"][0]))
                transposed = graph.call_method("t", (operands[0],))
                update.target, update.args = "addmv_", (parameter, transposed, ones)
            else:
                continue
            update.kwargs = {"alpha": graph.call_function(operator.neg, (update.kwargs["alpha"],))}
        graph.erase_node(gradient)
