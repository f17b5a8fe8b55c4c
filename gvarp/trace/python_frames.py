"""Words for the frames of a Python stack."""

import os
from collections.abc import Sequence

from .definitions import PythonFrame

_INSTALLED = ("/site-packages/", "/dist-packages/")


def own_frame(stack: Sequence[PythonFrame]) -> PythonFrame:
    """The innermost frame of a node's stack that is the user's own. If all are of installed packages, the innermost."""
    return next((frame for frame in stack if not any(part in frame.file for part in _INSTALLED)), stack[0])


def describe_frame(frame: PythonFrame) -> str:
    """Such as 'train_step (train.py:41)'."""
    return f"{frame.function} ({os.path.basename(frame.file)}:{frame.line})"
