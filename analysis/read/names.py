"""Words for nodes: calls, their sites and their stacks."""

import os
import re

from ...trace.format import Kind
from ...trace.python_frames import describe_frame, own_frame
from ...trace.short_names import short_name
from ...trace.symbols import demangle, describe, lost_binaries, resolve
from .job import Nodes

# A static CUDA runtime and nvcc's launch stubs lie in the program's own file, so the tracer cannot skip them.
_CUDA_RUNTIME = re.compile(r"libcudart_static_|__device_stub_|(__)?cuda(Launch|Mem|Graph|Stream|Event|Device|Free)")


class Names:
    def __init__(self, nodes: Nodes, quick: bool = False) -> None:
        """With `quick`, no binary is read for a site that the trace names. Inlined functions then go unnamed."""
        self._nodes, frames = nodes.all, {frame for node in nodes.all for frame in node.stack}
        named = {frame: at for frame, at in nodes.sites.items() if quick and frame in frames}
        self._locations = {frame: at._replace(function=demangle(at.function)) for frame, at in named.items()}
        self._locations |= resolve(frames - named.keys(), nodes.sites)
        self._recorded = nodes.sites
        self._frames = {frame: describe(frame, location) for frame, location in self._locations.items()}

    def warnings(self) -> list[str]:
        lost = lost_binaries(self._locations, self._recorded)
        if not lost:
            return []
        binaries = lost[0] + (f" and {len(lost) - 1} more" if lost[1:] else "")
        return [
            f"Some call sites show addresses in place of names: the trace lacks their names, and their binary is "
            f"missing or rebuilt ({binaries}). Put the binary that ran at that path, and analyse again."
        ]

    def name(self, index: int) -> str:
        node = self._nodes[index]
        if node.kind == Kind.REGION and node.name != "optimizer_step":
            return f"{'start' if node.name == 'region_begin' else 'end'} of region {node.detail}"
        return f"{node.name} of {short_name(demangle(node.detail))}" if node.detail else short_name(demangle(node.name))

    def site(self, index: int) -> str:
        stack, python_stack = self._nodes[index].stack, self._nodes[index].python_stack
        own = [frame for frame in stack if not _CUDA_RUNTIME.match(self._locations[frame].function)]
        # Native code with lines is probably the user's own extension. Without them, it is an installed library.
        if python_stack and not (own and self._locations[own[0]].line):
            return describe_frame(own_frame(python_stack))
        return next((self._frames[frame] for frame in own or stack), "")

    def stack(self, index: int) -> str:
        """With full names. A kernel's own comes first, if it was shortened."""
        node = self._nodes[index]
        kernel = demangle(node.name) if node.kind >= Kind.KERNEL else ""
        native = [describe(frame, self._locations[frame], full=True) for frame in node.stack]
        return " < ".join(
            [*[kernel] * (kernel != short_name(kernel)), *native, *map(describe_frame, node.python_stack)]
        )

    def frames(self, index: int) -> list[tuple[str, str]]:
        """The program's own frames, innermost first: the function or "", and its line or else its address."""
        node = self._nodes[index]
        if stack := node.python_stack:
            own_frames = stack[stack.index(own_frame(stack)) :]
            return [(frame.function, f"{os.path.basename(frame.file)}:{frame.line}") for frame in own_frames]
        located = [(self._locations[frame], self._frames[frame]) for frame in node.stack if not node.interpreted]
        own = [(at, text) for at, text in located if not _CUDA_RUNTIME.match(at.function)]
        return [
            (
                short_name(at.function, at.file),
                f"{os.path.basename(at.file)}:{at.line}" if at.line else "" if at.function else text,
            )
            for at, text in own
        ]

    def call(self, index: int) -> str:
        node = self._nodes[index]
        has_site = node.python_stack or (node.stack and not node.interpreted)
        return f"{self.name(index)} at {self.site(index)}" if has_site else self.name(index)
