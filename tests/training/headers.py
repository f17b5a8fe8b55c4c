"""Where NVIDIA's headers are: in its wheels, a CUDA toolkit, or a directory on CPATH."""

import os
import sys
from pathlib import Path


def include_directory(header: str) -> Path | None:
    wheels = [path for entry in sys.path for path in Path(entry).glob("nvidia/*/include")]
    named = [Path(entry) for entry in os.environ.get("CPATH", "").split(os.pathsep) if entry]
    places = [*named, *wheels, Path("/usr/local/cuda/include"), Path("/usr/include")]
    return next((place for place in places if (place / header).exists()), None)
