"""What to do about each topic, with each converter. Rules and targets name a topic as `<topic>`.

`q` is a `litert_quantizer.quantizer.Quantizer` of the float model, and `converter` a
`tf.lite.TFLiteConverter`.
"""

TENSORFLOW, QAT, QUANTIZER, PT2E = "tensorflow", "tensorflow-qat", "litert-quantizer", "pt2e"
ONE, TICO = "one", "tico"
KERAS, PYTORCH = "keras", "pytorch"  # for what depends on how the model was written
OTHERS = ""  # a line with no label, for every converter that has none of its own

LABELS = {
    TENSORFLOW: "TensorFlow",
    QAT: "TensorFlow QAT",
    QUANTIZER: "LiteRT Quantizer",
    PT2E: "PT2E",
    ONE: "ONE",
    TICO: "TICO",
    KERAS: "Keras",
    PYTORCH: "PyTorch",
}

# In place of a line: this converter cannot do it, so LiteRT Quantizer's line is given.
CANNOT = "cannot"

_OPTIMIZE = "converter.optimizations = [tf.lite.Optimize.DEFAULT]"
_DENSE_SWITCH = "converter._experimental_disable_per_channel_quantization_for_dense_layers = True"
_PT2E_CONFIG = "get_symmetric_quantization_config"
_PT2E_CONVERT = "pass quant_config=QuantConfig(pt2e_quantizer=quantizer) to litert_torch.convert()"
_PT2E_PER_CHANNEL = f"one scale is its default; use {_PT2E_CONFIG}(is_per_channel=True)"
_CHANNELWISE = "use QuantGranularity.CHANNELWISE, as the ready-made recipes do"
_ONE_PER_CHANNEL = "one scale is its default; give one-quantize --granularity channel"
_WITH_QUANTIZER = "give the float .tflite to a static recipe of LiteRT Quantizer"
_WITHOUT_TRAINING = "take the model from before quantize_model()"


def _recipe(name: str) -> str:
    return f"q.load_quantization_recipe(recipe.{name}())"


def _in_float(layers: str, operator: str) -> str:
    return f'q.update_quantization_recipe({layers}, "{operator}", algorithm_key="no_quantize")'


def _one_scale(config: str, operator: str, bits: str) -> str:
    return f'after the recipe, add q.add_{config}_config(".*", "{operator}", {bits}, "TENSORWISE")'


def _only_quantizer(line: str) -> dict[str, str]:
    return {TENSORFLOW: CANNOT, QUANTIZER: line, PT2E: CANNOT}


# A QAT model gets TensorFlow's line unless it has its own. An empty line says nothing.
TOPICS: dict[str, dict[str, str]] = {
    # Schemes
    "int8": {
        TENSORFLOW: f"set {_OPTIMIZE} and converter.representative_dataset",
        QAT: f"set {_OPTIMIZE}",
        QUANTIZER: f"{_recipe('static_wi8_ai8')}, then q.calibrate()",
        PT2E: f"use {_PT2E_CONFIG}(is_per_channel=True), and {_PT2E_CONVERT}",
        ONE: "give one-quantize --quantized_dtype uint8, since it has no int8 activations",
    },
    "uint8": {ONE: "give one-quantize --quantized_dtype uint8"},
    "int16": {
        TENSORFLOW: "set converter.representative_dataset, and converter.target_spec.supported_ops "
        "= [tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]",
        QAT: CANNOT,
        QUANTIZER: f"{_recipe('static_wi8_ai16')}, then q.calibrate()",
        PT2E: CANNOT,
        ONE: "give one-quantize --quantized_dtype int16",
        TICO: "use PTQConfig(activation=affine(DType.int(16)), weight=affine(DType.int(16)))",
    },
    "dynamic-range": {
        TENSORFLOW: f"set {_OPTIMIZE}, with no representative_dataset and no int8 settings",
        QAT: f"{_WITHOUT_TRAINING}, and set only {_OPTIMIZE}",
        QUANTIZER: _recipe("dynamic_wi8_afp32"),
        PT2E: f"use {_PT2E_CONFIG}(is_per_channel=True, is_dynamic=True)",
    },
    "weight-only": _only_quantizer(_recipe("weight_only_wi8_afp32")),
    "float16": {
        TENSORFLOW: f"set {_OPTIMIZE} and converter.target_spec.supported_types = [tf.float16]"
    },
    "float": {
        TENSORFLOW: "leave converter.optimizations unset",
        QAT: f"{_WITHOUT_TRAINING}, and leave converter.optimizations unset",
    },
    "simulated": {TENSORFLOW: f"set {_OPTIMIZE}", PT2E: _PT2E_CONVERT},
    # Inputs and outputs
    "integer-io": {
        TENSORFLOW: "set converter.inference_input_type and converter.inference_output_type",
        QUANTIZER: 'its static recipes give them the activations\' type, unless "INPUT" or '
        '"OUTPUT" is set to "no_quantize"',
        PT2E: "they are int8 if the first and last layers are quantized",
        ONE: "give one-quantize --input_type and --output_type",
    },
    "float-io": {
        TENSORFLOW: "leave converter.inference_input_type and inference_output_type unset",
        QUANTIZER: "after the recipe, add "
        + _in_float('".*"', "INPUT")
        + ', and the same for "OUTPUT"',
        PT2E: CANNOT,
        ONE: "give one-quantize --input_type float32 --output_type float32",
    },
    # Granularity
    "per-channel": {
        TENSORFLOW: "remove converter._experimental_disable_per_channel, or use a newer release",
        QAT: "training fixed the scales; train with tfmot's default scheme, whose convolutions "
        "are per-channel",
        QUANTIZER: _CHANNELWISE,
        PT2E: _PT2E_PER_CHANNEL,
        ONE: _ONE_PER_CHANNEL,
    },
    "per-channel-dense": {
        TENSORFLOW: "remove any _experimental_disable_per_channel* switch, or use a newer release",
        QAT: "tfmot trains dense layers with one scale. For more, "
        f"{_WITHOUT_TRAINING} and set converter.representative_dataset",
        QUANTIZER: _CHANNELWISE,
        PT2E: _PT2E_PER_CHANNEL,
        ONE: _ONE_PER_CHANNEL,
    },
    "per-tensor": {
        TENSORFLOW: "set converter._experimental_disable_per_channel = True",
        QAT: "training fixed the scales; train with a QuantizeConfig whose weight quantizer has "
        "per_axis=False",
        QUANTIZER: "use QuantGranularity.TENSORWISE",
        PT2E: f"use {_PT2E_CONFIG}(is_per_channel=False)",
        ONE: "give one-quantize --granularity layer",
    },
    "per-tensor-dense": {
        TENSORFLOW: f"set {_DENSE_SWITCH}",
        QUANTIZER: _one_scale("static", "FULLY_CONNECTED", "8, 8"),
        PT2E: f"use {_PT2E_CONFIG}(is_per_channel=False), which applies to convolutions too",
    },
    "per-tensor-matmul": {QUANTIZER: _one_scale("static", "BATCH_MATMUL", "8, 8")},
    "per-tensor-int4": _only_quantizer(_one_scale("static", "FULLY_CONNECTED", "8, 4")),
    "per-tensor-weight-only": _only_quantizer(
        'q.add_weight_only_config(".*", "*", 8, "TENSORWISE")'
    ),
    "blockwise": _only_quantizer(_recipe("dynamic_wi4b32_afp32")),
    # Bits
    "8-bit-weights": {QUANTIZER: 'use a recipe with "wi8" in its name, or give your rules 8 bits'},
    "8-bit-head": _only_quantizer(
        'after the recipe, add q.add_dynamic_config(HEAD, "FULLY_CONNECTED", 8), where HEAD is a '
        "regular expression for the head's name"
    ),
    "8-bit-embedding": _only_quantizer(
        'after the recipe, add q.add_dynamic_config(".*", "EMBEDDING_LOOKUP", 8)'
    ),
    "weight-only-depthwise": _only_quantizer(
        'after the recipe, add q.add_weight_only_config(".*", "DEPTHWISE_CONV_2D", 8)'
    ),
    "int64-bias": {
        TENSORFLOW: "leave converter._experimental_full_integer_quantization_bias_type unset"
    },
    "fitting-bias": {
        KERAS: "or quantize with TensorFlow's converter, which raises such a channel's weight "
        "scale until the bias fits"
    },
    # Ranges
    "calibrate": {
        OTHERS: "calibrate on real data, preprocessed exactly as in training.",
        QAT: "the ranges come from training, so fit() the quantization-aware model on real data "
        "before converting it.",
    },
    "placeholder-ranges": {
        OTHERS: "calibrate on real data, in place of a fixed range for every layer.",
        TENSORFLOW: "set converter.representative_dataset, and no default_ranges_stats.",
        QAT: "these are the ranges that training starts from, so fit() the quantization-aware "
        "model on real data before converting it.",
    },
    "train": {OTHERS: "Training with quantization also helps.", QAT: ""},
    "small-mask": {
        PYTORCH: "Hugging Face's own mask is the least float32, so call its models with "
        "attention_mask=(1 - mask.float())[:, None, None, :] * -30"
    },
    # Which layers are quantized
    "leave-in-float": {
        QAT: "give only the other layers quantize_annotate_layer()",
        QUANTIZER: f"after the recipe, add {_in_float('NAMES', '*')}, where NAMES is a regular "
        "expression for these layers' names",
        PT2E: CANNOT,
    },
    "float-fallback": {
        TENSORFLOW: "add tf.lite.OpsSet.TFLITE_BUILTINS to converter.target_spec.supported_ops",
        QUANTIZER: "after the recipe, add " + _in_float('".*"', "OPERATOR") + " for each type",
    },
    "quantize-operator": {
        TENSORFLOW: "use a current release, with no denylist. If that is not enough, "
        + _WITH_QUANTIZER,
        QAT: "give those layers quantize_annotate_layer() too, and train again",
        QUANTIZER: 'after the recipe, add q.add_static_config(".*", "OPERATOR", BITS, 8)',
        PT2E: f"it quantizes few kinds of operator, so {_WITH_QUANTIZER}",
    },
    "only-tensorflow-quantizes": {
        KERAS: "TensorFlow's converter quantizes it, if the model is built with tf_keras and a "
        "fixed batch size"
    },
    "edgetpu-versions": {TENSORFLOW: "convert with release 2.7"},
    "no-flex": {TENSORFLOW: "leave tf.lite.OpsSet.SELECT_TF_OPS out of supported_ops"},
    # How the model is written
    "no-square": {
        KERAS: "if it comes from LayerNormalization, write that with tf.reduce_mean, "
        "tf.math.squared_difference and tf.math.rsqrt"
    },
    "fixed-batch": {
        KERAS: "use keras.Input(..., batch_size=1)",
        PYTORCH: "convert without dynamic_shapes",
    },
    "no-tile": {KERAS: 'in place of UpSampling2D, use tf.image.resize(x, size, "nearest")'},
    "no-select": {KERAS: "in place of Embedding, use tf.gather(table, ids) in a layer of your own"},
    "fused-lstm": {KERAS: "tf_keras's LSTM with a fixed batch size becomes one operator"},
    "unroll": {KERAS: "give the recurrent layer unroll=True"},
    "int32-indices": {KERAS: "as in tf.argmax(x, output_type=tf.int32)"},
}

# LiteRT Quantizer's lines above are for int8, and would turn a model of these schemes into a mix.
QUANTIZER_BY_SCHEME = {
    ("per-tensor-dense", "int16"): _one_scale("static", "FULLY_CONNECTED", "16, 8"),
    ("per-tensor-dense", "dynamic-range"): _one_scale("dynamic", "FULLY_CONNECTED", "8"),
    ("per-tensor-dense", "weight-only"): _one_scale("weight_only", "FULLY_CONNECTED", "8"),
    ("per-tensor-matmul", "int16"): _one_scale("static", "BATCH_MATMUL", "16, 8"),
}

_ACTIVATION = "use ReLU or SiLU in its place, and retrain."
ONLY_TENSORFLOW = "only-tensorflow-quantizes"

# For an operator that no recipe quantizes: words, and perhaps a topic. A page has them all, as
# `<float-operators>`.
FLOAT_OPERATORS = {
    "ELU": (_ACTIVATION, ""),
    "SIN": (f"if it is an activation, {_ACTIVATION} Precompute a position encoding.", ""),
    "FAKE_QUANT": ("convert again, and tell the converter to quantize.", "simulated"),
    "HARD_SWISH": (f"use 8-bit activations, or {_ACTIVATION}", ""),
    "LEAKY_RELU": (_ACTIVATION, ONLY_TENSORFLOW),
    "PRELU": (_ACTIVATION, ONLY_TENSORFLOW),
    "SQUARE": ("write x * x in its place.", "no-square"),
    "SQUARED_DIFFERENCE": (
        "use 8-bit activations, or write it as a subtraction and a product.",
        "",
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (
        "use another converter, or unroll the layer.",
        ONLY_TENSORFLOW,
    ),
    "EMBEDDING_LOOKUP": ("quantize its table.", "8-bit-embedding"),
}
