"""What XNNPACK and the GPU do with a built model, and what qlint says that they will."""

from fixtures.builder import Operator
from fixtures.net import Net
from qlint.ir.ops import FIXED_OUTPUTS, LAYERS, ROWS
from tests.support.helpers import missing
from tests.support.runtimes import run
from tests.support.sketches import disturb, random_model
from tests.support.specimens import placed

REFUSED = "refused"
KINDS = ("one operator", "disturbed", "graph")


def need_gpu():
    if "No adapters found" in run("gpu_plans", Net().conv("conv")).message:
        missing("a Vulkan driver that WebGPU takes, such as the lavapipe that .ci/run installs,")


def left_by(accelerator, model):
    """The indices of the main subgraph's operators that it leaves, or `REFUSED`."""
    result = run(f"{accelerator}_plans", model, [])
    if result.status != "ok" or (accelerator == "xnnpack" and run("xnnpack", model).status != "ok"):
        return REFUSED
    return sorted(int(index) for index in result.outputs[0] if index < len(model.main.operators))


def predicted(accelerator, model):
    placement = placed(model, accelerator)
    if placement.verdict == REFUSED:
        return REFUSED
    main = (node for node in placement.graph.nodes if node.op.subgraph == 0)
    return [node.op.index for node in main if not placement.accepts(node)]


def calibrated(model):
    """Give biases and fixed outputs the scales that LiteRT's kernels insist on."""
    for op in model.main.operators:
        if op.outputs and (fixed := FIXED_OUTPUTS.get((op.opcode, op.outputs[0].dtype))):
            op.outputs[0].scale, op.outputs[0].zero_point = fixed
        elif op.opcode in LAYERS:
            operands = dict(zip(ROWS[op.opcode].roles, op.inputs, strict=False))
            if operands.get("bias") and operands["bias"].scale:
                operands["bias"].scale = (operands["data"].scale or 1) * operands["weights"].scale
    return model


def working_model(seed, kind, opcode=None):
    """The first random model from this seed that LiteRT's own kernels run, if there is one."""
    dtypes = "float32", "float32", "float32", "int8", "int8", "uint8", "int16", "int32"
    for attempt in range(10):
        length = 8 if kind == "graph" else 1
        model = calibrated(random_model(f"{seed} {attempt}", opcode, length, dtypes))
        if run("litert", disturb(model) if kind == "disturbed" else model).status == "ok":
            return model
    return None


def agreed(accelerator, model):
    """What the accelerator leaves, having checked that qlint says the same."""
    left = left_by(accelerator, model)
    assert predicted(accelerator, model) == left
    return left


def with_half_weights(net):
    """Store a float model's weights and biases as float16, behind DEQUANTIZE."""
    unpackers = []
    for tensor in list(net.main.tensors):
        if tensor.data is not None and tensor.dtype == "float32":
            half = net.main.constant(f"{tensor.name}/half", tensor.data, "float16")
            tensor.data = None
            unpackers.append(Operator("DEQUANTIZE", [half], [tensor], {}, version=3))
    net.main.operators[:0] = unpackers
    return net
