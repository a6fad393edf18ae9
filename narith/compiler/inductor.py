"""From a traced graph to machine code. All that relies on Inductor's insides is here."""

import re
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu
from torch._inductor.compile_fx import compile_fx_inner
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.virtualized import V
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

OPTIONS = {
    "cpp_wrapper": True,  # no Python between kernels
    "size_asserts": False,
    "pattern_matcher": False,  # its rewrite of softmax triples the work
    # Store intermediate results; recomputing them inside inner loops is slower at our sizes.
    "realize_reads_threshold": 1,
    "realize_opcount_threshold": 10,
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-add
    "cpp.use_decompose_tanh": True,
    "compile_threads": 1,  # the other cores are training
}


def keep_scratch(code: str) -> str:
    """Make intermediate tensors static: an NTM's step would allocate and free over 100.

    Whatever may share its storage with a result is still allocated afresh.
    """
    results: set[str] = set()
    for line in reversed(code.splitlines()):
        names = set(re.findall(r"buf\d+", line))
        if "output_handles" in line or (names & results and "cpp_fused" not in line):
            results |= names
    allocations = r"(AtenTensorHandle (buf\d+)_handle;)\s+(.*empty_strided.*)\s+(RAII.*)"
    for whole, declare, name, allocate, own in re.findall(f"({allocations})", code):
        if name not in results:
            once = f"static {declare} if (!{name}_handle) {{ {allocate} }} static {own}"
            code = _keep_views(code.replace(whole, once), name)
    return code


def _keep_views(code: str, name: str) -> str:
    """Never free this tensor, nor the others that lie in its storage."""
    for other in re.findall(rf"auto (\w+) = std::move\({name}\)", code):
        code = code.replace(f"auto {other} = std::move({name})", f"auto& {other} = {name}")
        code = _keep_views(code, other)
    for other in re.findall(rf"auto (\w+) = \w+\(reinterpret_tensor_wrapper\({name},", code):
        code = _keep_views(code.replace(f"auto {other} =", f"static auto {other} ="), other)
    return re.sub(rf"\b{name}\.reset\(\);", "", code)


class _Wrapper(CppWrapperCpu):
    def generate_return(self, output_refs: list[str]) -> None:
        super().generate_return(output_refs)
        code = keep_scratch(self.wrapper_call.getvalue())
        self.wrapper_call.clear()
        self.wrapper_call.splice(code)


def trace(
    function: Callable[..., Any], example: Sequence[Tensor], rewrites: dict[Any, Any]
) -> GraphModule:
    return make_fx(function, rewrites, "fake", _allow_non_fake_inputs=True)(*example)


def build(graph: GraphModule, example: Sequence[Tensor]) -> Callable[..., Sequence[Tensor]]:
    """The generated code itself, without the layers that autograd would need around it."""
    ours = patch.object(CppWrapperCpu, "create", lambda *_: _Wrapper())
    with torch._inductor.config.patch(OPTIONS), ours:
        graph = trace(torch.func.functionalize(graph), example, select_decomp_table())
        graph.graph.eliminate_dead_code()
        graph.recompile()
        fakes = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
        mode = fakes[0].fake_mode
        with torch._guards.tracing(torch._guards.TracingContext(mode)), V.set_fake_mode(mode):
            built: Any = compile_fx_inner(graph, fakes, cpp_wrapper=True)
    return lambda *args: built.current_callable([*args])
