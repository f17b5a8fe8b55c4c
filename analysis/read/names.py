"""Words for nodes: calls, their sites and their stacks."""

import re

from ...trace.format import Kind
from ...trace.symbols import demangle, describe, resolve
from .job import Nodes

# A static CUDA runtime and nvcc's launch stubs lie in the program's own file, so the tracer cannot skip them.
_CUDA_RUNTIME = re.compile(r"libcudart_static_|__device_stub_|(__)?cuda(Launch|Mem|Graph|Stream|Event|Device|Free)")


class Names:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes.all
        self._locations = resolve({frame for node in nodes.all for frame in node.stack})
        self._frames = {frame: describe(frame, location) for frame, location in self._locations.items()}

    def name(self, index: int) -> str:
        node = self._nodes[index]
        if node.kind == Kind.REGION:
            return f"{'start' if node.name == 'region_begin' else 'end'} of region {node.detail}"
        return f"{node.name} of {demangle(node.detail)}" if node.detail else demangle(node.name)

    def site(self, index: int) -> str:
        stack = self._nodes[index].stack
        own = [frame for frame in stack if not _CUDA_RUNTIME.match(self._locations[frame].function)]
        return next((self._frames[frame] for frame in own or stack), "")

    def stack(self, index: int) -> str:
        return " < ".join(self._frames[frame] for frame in self._nodes[index].stack)

    def call(self, index: int) -> str:
        node = self._nodes[index]
        return f"{self.name(index)} at {self.site(index)}" if node.stack and not node.interpreted else self.name(index)
