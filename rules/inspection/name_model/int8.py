"""Makes a model's linear layers, which are nearly all of its work, compute with 8-bit integers.

PyTorch's own quantisation is deprecated, and takes one scale for a whole batch, so that a text's result would depend on
its neighbours. Here each token has its own scale, and ONNX Runtime multiplies the integers exactly.
"""

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from masking.arrays import Array

# With larger weights, x86 processors without VNNI would overflow the 16 bits in which they add two products.
_LARGEST_WEIGHT = 64
_LARGEST_INPUT = 127
_ZERO_POINT = 128
_SMALLEST_SCALE = 1e-12


def quantise(model: torch.nn.Module) -> None:
    for name, layer in list(model.named_modules()):
        if type(layer) is torch.nn.Linear:
            model.set_submodule(name, Int8Linear(layer))


class Int8Linear(torch.nn.Module):  # type: ignore[misc]  # mypy does not read PyTorch
    weight = None  # T5 looks at this

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        weights = layer.weight.detach().numpy()
        bias = np.zeros(len(weights), np.float32) if layer.bias is None else layer.bias.detach().numpy()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # each layer would keep the memory of its largest batch
        options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(_graph(weights, bias), options, ["CPUExecutionProvider"])

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        tokens = inputs.numpy().reshape(-1, inputs.shape[-1])
        [outputs] = self._session.run(None, {"inputs": tokens})
        return torch.from_numpy(outputs.reshape(*inputs.shape[:-1], -1))


def _graph(weights: Array, bias: Array) -> bytes:
    """Return an ONNX model of `inputs @ weights.T + bias`, with one row of inputs for each token."""
    weight_scales = np.maximum(np.abs(weights).max(axis=1) / _LARGEST_WEIGHT, _SMALLEST_SCALE)
    constants = {
        "weights": np.rint(weights / weight_scales[:, None]).astype(np.int8).T,
        "weight_scales": weight_scales,
        "bias": bias,
        "one": np.array(1, np.float32),
        "largest_input": np.array(_LARGEST_INPUT, np.float32),
        "smallest_scale": np.array(_SMALLEST_SCALE, np.float32),
        "zero_point": np.array(_ZERO_POINT, np.uint8),
        "last_axis": np.array([1]),
    }
    node = helper.make_node
    nodes = [
        node("Abs", ["inputs"], ["sizes"]),
        node("ReduceMax", ["sizes", "last_axis"], ["largest"]),
        node("Div", ["largest", "largest_input"], ["steps"]),
        node("Max", ["steps", "smallest_scale"], ["scales"]),
        node("Reciprocal", ["scales"], ["factors"]),
        node("Mul", ["inputs", "factors"], ["scaled"]),
        node("QuantizeLinear", ["scaled", "one", "zero_point"], ["integers"]),
        node(
            "MatMulIntegerToFloat",
            ["integers", "weights", "one", "weight_scales", "zero_point"],
            ["products"],
            domain="com.microsoft",
        ),
        node("Mul", ["products", "scales"], ["unscaled"]),
        node("Add", ["unscaled", "bias"], ["outputs"]),
    ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, [None, weights.shape[1]])],
        [helper.make_tensor_value_info("outputs", TensorProto.FLOAT, [None, weights.shape[0]])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    versions = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    packed: bytes = helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()
    return packed
