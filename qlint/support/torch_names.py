"""The module path that a PyTorch author knows, from the name that the converter gave a tensor.

A name lists the fused modules, last first, each as `package.Root/package.Class_attribute/...`.
"""

import re

_STEP = r"(?:[\w<>]+\.)+_?([A-Z][^_.]*)(?:_(.+))?"
_WEIGHTED = r"torch\.nn\.modules\.(?:linear\.Linear|conv\.)"
_FUSED_IN = r"torch\.nn\.modules\.activation\.(?!MultiheadAttention)|BatchNorm"
_LONGEST = 8000


def module_path(name: str) -> str | None:
    """Such as `blocks.0.0.conv_dw`. None for a name from another framework."""
    if ";" not in name or "." not in name:
        return None
    modules = [part for part in name[:_LONGEST].split(";") if "." in part]
    if not modules:
        return None
    own = min(modules, key=_vagueness)
    steps = [step for part in own.split("/") if (step := re.fullmatch(_STEP, part))]
    if len(steps) <= own.count("/"):
        return None
    if steps[0][1] == "ChannelLastIOWrapper":  # it holds the author's model
        steps = steps[1:] or steps
    return ".".join(step[2] or step[1] for step in steps[1:]) or steps[0][1]


def _vagueness(module: str) -> tuple[bool, bool]:
    last = module.rpartition("/")[2]
    return not re.match(_WEIGHTED, last), bool(re.search(_FUSED_IN, last))
