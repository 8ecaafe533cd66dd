"""The network g as an ONNX graph, from `x` of shape (batch, visible) to `log_weight` of shape (batch,)."""

import json
from typing import Any

import numpy as np

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, stays_sparse
from hardplus._formats.model_file import assembled, exported_tensors, header_of, parse_header
from hardplus._formats.source import Source
from hardplus._model import RBM
from hardplus._support.arguments import require

# onnxruntime refuses the newest opset.
_OPSET, _IR_VERSION = 17, 8
# By their numbers in ONNX's TensorProto.
_DTYPES = {1: "float32", 7: "int64", 10: "float16", 11: "float64"}
_NOTE = "the bound is on the graph's exact value; a runtime's own rounding comes on top"
_FOREIGN = "of ONNX graphs, only those that hardplus wrote are read"

# An operator, its inputs, and its output.
_Step = tuple[str, list[str], str]
# onnxruntime has no Softplus in float64. This form does not overflow.
_WIDE_SOFTPLUS: list[_Step] = [
    ("Abs", ["inputs"], "distances"),
    ("Neg", ["distances"], "exponents"),
    ("Exp", ["exponents"], "powers"),
    ("Add", ["powers", "one"], "sums"),
    ("Log", ["sums"], "tails"),
    ("Relu", ["inputs"], "ramps"),
    ("Add", ["ramps", "tails"], "units"),
]
_UNITS: dict[str, list[_Step]] = {
    "softplus": [("Softplus", ["inputs"], "units")],
    "hardplus": [("Relu", ["inputs"], "units")],
    "threshold": [
        ("Relu", ["inputs"], "ramps"),
        ("Sign", ["ramps"], "steps"),
        ("Mul", ["steps", "output_weights"], "units"),
    ],
}


def _graph(onnx: Any, model: RBM) -> Any:
    is_wide = model.activation.is_soft and model.dtype == "float64"
    steps: list[_Step] = [
        ("Add", ["products", "hidden_bias"], "inputs"),
        *(_WIDE_SOFTPLUS if is_wide else _UNITS[model.activation]),
        ("Mul", ["x", "visible_bias"], "linear"),
    ]
    make = onnx.helper
    nodes = _product(onnx, model)
    nodes += [make.make_node(operator, inputs, [output]) for operator, inputs, output in steps]
    nodes += [
        make.make_node("Concat", ["linear", "units"], ["terms"], axis=1),
        make.make_node("ReduceSum", ["terms", "axes"], ["total"], keepdims=0),
        make.make_node("Add", ["total", "offset"], ["log_weight"]),
    ]
    tensors = exported_tensors(model) | {"axes": np.array([1]), **({"one": np.ones(1)} if is_wide else {})}
    if stays_sparse(model):
        tensors["weights.columns"] = np.repeat(np.arange(model.hidden), np.diff(tensors.pop("weights.indptr")))
    kind = make.np_dtype_to_tensor_dtype(np.dtype(model.dtype))
    return make.make_graph(
        nodes,
        "hardplus",
        [make.make_tensor_value_info("x", kind, ["batch", model.visible])],
        [make.make_tensor_value_info("log_weight", kind, ["batch"])],
        [onnx.numpy_helper.from_array(values, name) for name, values in tensors.items()],
    )


def _product(onnx: Any, model: RBM) -> list[Any]:
    """Multiply x by the weights. ONNX has no sparse product, so each entry is gathered, and added to its unit."""
    node, kind = onnx.helper.make_node, onnx.helper.np_dtype_to_tensor_dtype
    if not stays_sparse(model):
        return [node("MatMul", ["x", "weights"], ["products"])]
    # onnxruntime scatters no float16.
    summed = np.promote_types(model.dtype, "float32")
    return [
        node("Gather", ["x", "weights.indices"], ["seen"], axis=1),
        node("Mul", ["seen", "weights.data"], ["entries"]),
        node("Cast", ["entries"], ["addends"], to=kind(summed)),
        node("Shape", ["addends"], ["addends_shape"]),
        node("Expand", ["weights.columns", "addends_shape"], ["places"]),
        node("Shape", ["x"], ["batch"], end=1),
        node("Shape", ["hidden_bias"], ["hidden"]),
        node("Concat", ["batch", "hidden"], ["products_shape"], axis=0),
        node("ConstantOfShape", ["products_shape"], ["zeros"], value=onnx.numpy_helper.from_array(np.zeros(1, summed))),
        node("ScatterElements", ["zeros", "places", "addends"], ["column_sums"], axis=1, reduction="add"),
        node("Cast", ["column_sums"], ["products"], to=kind(np.dtype(model.dtype))),
    ]


def _build(model: RBM, _: Choices) -> Built:
    onnx = require("onnx", "interop", "An ONNX file")
    opsets = [onnx.helper.make_opsetid("", _OPSET)]
    proto = onnx.helper.make_model(
        _graph(onnx, model), opset_imports=opsets, ir_version=_IR_VERSION, producer_name="hardplus"
    )
    onnx.helper.set_model_props(proto, {"hardplus": json.dumps(header_of(model))})
    return Built(proto, notes=(_NOTE,))


def _read(proto: Any, _: Choices) -> Reading:
    """Take the tensors, and accept them only if they give the very graph that is there."""
    if not _is_proto(proto):
        raise InputError(f"expected an ONNX ModelProto, not {type(proto).__name__}")
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    if "hardplus" not in metadata:
        raise InputError(f"it has no 'hardplus' metadata: {_FOREIGN}")
    try:
        # Not onnx's to_array, which opens whatever other file a tensor names.
        tensors = {
            each.name: np.frombuffer(each.raw_data, _DTYPES[each.data_type]).reshape(tuple(each.dims))
            for each in proto.graph.initializer
            if each.name not in ("axes", "one")
        }
        if "weights.columns" in tensors:
            units = np.arange(tensors["hidden_bias"].size + 1)
            tensors["weights.indptr"] = np.searchsorted(tensors.pop("weights.columns"), units)
    except (ValueError, KeyError) as error:
        raise InputError(f"damaged ONNX file: a tensor does not fit its type and shape ({error})") from error
    model = assembled(tensors, parse_header(metadata["hardplus"]))
    if _graph(require("onnx", "interop", "An ONNX file"), model) != proto.graph:
        raise InputError(f"its graph has been changed: {_FOREIGN}")
    return Reading(model)


def _is_proto(value: object) -> bool:
    return type(value).__name__ == "ModelProto"


def _decode(source: Source, _: Choices) -> Any:
    proto = require("onnx", "interop", "An ONNX file").ModelProto()
    try:
        proto.ParseFromString(source.data)
    except Exception as error:  # protobuf's error depends on its implementation
        raise InputError(f"damaged ONNX file: {error}") from error
    return proto


CODEC = Codec(
    _read,
    _build,
    _decode,
    lambda proto: bytes(proto.SerializeToString()),
    lambda data: data.startswith(b"\x08\x08\x12\x08hardplus"),
    _is_proto,
)
