"""Asks LiteRT which operators an accelerator leaves. `runtime_worker` calls it in a child.

A delegate that claims nothing is applied last, only to read each subgraph's execution plan.
"""

import ctypes
import tempfile
from ctypes import CFUNCTYPE, POINTER, addressof, byref, c_int, c_void_p
from importlib import import_module
from pathlib import Path

GPU = 2
ALLOWS_DYNAMIC_TENSORS = 1
RUNTIME_LIBRARY_FOLDER, STRING = 22, 8
Counted = POINTER(c_int)  # the length, then the items
Prepare = CFUNCTYPE(c_int, c_void_p, c_void_p)


class Context(ctypes.Structure):
    _fields_ = (
        ("tensor_count", ctypes.c_size_t),
        ("get_plan", CFUNCTYPE(c_int, c_void_p, POINTER(Counted))),
    )


class Delegate(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("prepare", Prepare),
        ("buffer_hooks", c_void_p * 3),
        ("flags", ctypes.c_int64),
        ("builder", c_void_p),
    )


class Option(ctypes.Structure):
    _fields_ = (("tag", c_int), ("padding", c_int), ("type", c_int), ("value", ctypes.c_char_p))


def reader_of(plans):
    def prepare(context, _):
        plan = Counted()
        Context.from_address(context).get_plan(context, byref(plan))
        plans.append(plan[1 : 1 + plan[0]])
        return 0

    return Delegate(prepare=Prepare(prepare), flags=ALLOWS_DYNAMIC_TENSORS)


def xnnpack_plans(data):
    interpreter = import_module("ai_edge_litert.interpreter").Interpreter(model_content=data)
    interpreter.allocate_tensors()
    plans = []
    interpreter.reader = reader_of(plans)
    interpreter._interpreter.ModifyGraphWithDelegate(addressof(interpreter.reader))
    return plans


def gpu_plans(data):
    """Compiles the model, and does not run it."""
    folder = Path(import_module("ai_edge_litert").__file__).parent
    library = ctypes.CDLL(str(folder / "libLiteRt.so"))

    def call(function, *arguments):
        if status := getattr(library, f"LiteRt{function}")(*arguments):
            raise RuntimeError(f"{function} returned {status}")

    def giving(kind, value):
        return CFUNCTYPE(c_int, c_void_p, POINTER(kind))(
            lambda _, out: out.__setitem__(0, value) or 0
        )

    plans = []
    reader, name = reader_of(plans), ctypes.create_string_buffer(b"reader")
    keep = CFUNCTYPE(None, c_void_p)(lambda _: None)
    hooks = {
        "SetAcceleratorGetName": giving(c_void_p, addressof(name)),
        "SetAcceleratorGetVersion": giving(c_int, 1),
        "SetAcceleratorGetHardwareSupport": giving(c_int, GPU),
        "SetDelegateFunction": CFUNCTYPE(c_int, *[c_void_p] * 5)(
            lambda *given: library.LiteRtWrapDelegate(byref(reader), keep, c_void_p(given[-1]))
        ),
    }
    environment, accelerator, model, options, compiled = (c_void_p() for _ in range(5))
    option = Option(tag=RUNTIME_LIBRARY_FOLDER, type=STRING, value=bytes(folder))
    call("CreateEnvironment", 1, byref(option), byref(environment))
    call("CreateAccelerator", byref(accelerator))
    for setter, hook in hooks.items():
        call(setter, accelerator, hook)
    call("RegisterAccelerator", environment, accelerator, None, None)
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        call("CreateModelFromFile", environment, file.name.encode(), byref(model))
        call("CreateOptions", byref(options))
        call("SetOptionsHardwareAccelerators", options, GPU)
        # This fails whenever an operator is left, since the CPU is not allowed: XNNPACK would
        # take it before the plan is read.
        library.LiteRtCreateCompiledModel(environment, model, options, byref(compiled))
    if not plans:
        raise RuntimeError("the model was not compiled")
    return plans
