"""JSON that every reader takes."""

import json
import re

_ESCAPES = r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)"  # the last is a surrogate on its own


def dumps(document: object) -> str:
    # Indenting would leave the C encoder for one that is five times slower.
    text = json.dumps(document, allow_nan=False)
    if r"\ud" in text:  # a path that is not UTF-8 holds lone surrogates; spell them out
        text = re.sub(_ESCAPES, lambda escape: f"\\{escape[0]}" if escape[1] else escape[0], text)
    return text + "\n"
