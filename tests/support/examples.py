"""A model and options for each rule that `faults.py` cannot show, since it needs an option."""

from fixtures.net import Net
from tests.support.helpers import need_package
from tests.support.measuring import chain
from tests.support.specimens import custom


def conv(shape=(1, 8, 8, 4), dtype="int8", seed=0, **options):
    return Net(shape, dtype, seed).conv("conv", **options)


def per_tensor():
    return conv(per_channel=False)


def without_its_weights():
    net = conv()
    net["conv/weights"].data, net["conv/weights"].external = None, ("gone.bin", 0, 144)
    return net


def narrow_tanh():
    net = Net().rescale("TANH", "out")
    net.last.scale /= 2
    return net


def with_outputs(*names):
    net = conv().pool("pool")
    net.main.outputs = [net[name] for name in names]
    return net


def relu(in_float):
    net = conv()
    return (
        net.dequantize("f").rescale("RELU", "r").quantize("q")
        if in_float
        else net.rescale("RELU", "r")
    )


def since(old, new, **options):
    return new, {"against": old.bytes(), **options}


def sampled(model):
    need_package("ai_edge_litert")
    return model, {"samples": "synthetic"}


CHANNEL = {"granularity": "channel"}
EXAMPLES = {
    "missing-weights": lambda: (without_its_weights(), {}),
    "per-tensor-weights": lambda: (per_tensor(), CHANNEL),
    "per-tensor-dense": lambda: (Net((1, 8)).dense("dense", per_channel=False), CHANNEL),
    "per-channel-weights": lambda: (conv(), {"granularity": "layer"}),
    "weights-not-blockwise": lambda: (conv(), {"granularity": "block"}),
    "unquantized-operand": lambda: (conv(dtype="float32"), {"strict": True, **CHANNEL}),
    "not-quantized": lambda: (conv(dtype="float32"), {}),
    "wrong-scheme": lambda: (conv(), {"scheme": "int16"}),
    "wrong-io-type": lambda: (conv(), {"io": "float32"}),
    "float-activations": lambda: (conv(dtype="float32", weight_dtype="int8"), CHANNEL),
    "policy-not-checked": lambda: (custom("ethos-u"), CHANNEL),
    "scheme-regressed": lambda: since(conv(), conv(dtype="float32")),
    "granularity-regressed": lambda: since(conv(), per_tensor()),
    "became-float": lambda: since(relu(in_float=False), relu(in_float=True)),
    "left-target": lambda: since(
        conv().rescale("RELU", "r"), conv().rescale("ELU", "r"), target="edgetpu"
    ),
    "io-type-changed": lambda: since(conv(), conv().dequantize("float")),
    "io-order-changed": lambda: since(with_outputs("conv", "pool"), with_outputs("pool", "conv")),
    "io-shape-changed": lambda: since(conv(), conv((1, 4, 4, 4))),
    "io-parameters-changed": lambda: since(conv(), conv(seed=1)),
    "io-count-changed": lambda: since(with_outputs("pool"), with_outputs("pool", "conv")),
    "target-refuses": lambda: (conv(dtype="uint8"), {"target": "tflm"}),
    "cpu-fallback": lambda: (custom("Mine"), {"target": "ethos-u55"}),
    "wrong-on-target": lambda: (narrow_tanh(), {"target": "tflm"}),
    "target-caution": lambda: (custom("Mine"), {"target": "tflm"}),
    "arena-over-budget": lambda: (conv(), {"max_arena": 256}),
    "lost-accuracy": lambda: sampled(chain(weak=2).quantized("int8")),
    "estimated-weight-damage": lambda: sampled(chain(weak=2).quantized("int16", per_channel=False)),
    "already-compiled": lambda: (custom("ethos-u"), {}),
}
