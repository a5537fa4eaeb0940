"""The code blocks of the README and docs, what each presupposes, and what each says of its result."""

import json
import os
import pickle
import re
import shutil
import subprocess
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import tokenizers

import decoders
import ferrule
from bench import wheels
from bridge_doubles import LIBRARY, PLUGIN
from graphs import model, random

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^ *(```+|~~~+) *([^\s`]*).*?\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def entries(self, table):
        """Those of a table whose keys are a page and words from a block."""
        return [entry for (page, words), entry in table.items() if page == self.page and words in self.code]


def blocks_of(page):
    text = PAGES[page].read_text()
    return [
        Block(page, text.count("\n", 0, found.start(3)) + 1, found[2], textwrap.dedent(found[3]))
        for found in FENCE.finditer(text)
        if found[2]
    ]


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
SHAPES = (ROOT / "examples/shapes/shapes.onnx").read_bytes()


def fill_folder():
    """Gives the current folder the files that any page may name, and returns the names that any may use."""
    shutil.copytree(ROOT / "examples/shapes", "examples/shapes")
    for name in ("model.onnx", "shapes.onnx", "towers.onnx"):
        Path(name).write_bytes(SHAPES)
    for name in ("libvendor_ep.so", "libabacus_ep.so"):
        Path(name).symlink_to(PLUGIN)
    modules = {"ferrule": ferrule, "np": np, "onnx": onnx, "pickle": pickle, "time": time}
    return modules | {"x": random(1, 3, 32, 32), "path": "model.onnx", "model_bytes": SHAPES}


# Each of these prepares the current folder for a block, and returns the names that the block uses.


def negation():
    """The stand-in for a plugin has few operators."""
    graph = "g (float[batch,3,224,224] image) => (float[batch,3,224,224] logits) { logits = Neg(image) }"
    Path("model.onnx").write_bytes(model(graph))
    x = random(1, 3, 224, 224)
    return {"pixels": x, "x": x, "y": np.empty_like(x)}


def torch_stand_in():
    def rand(*shape, device):
        array = ferrule.DeviceArray.empty(shape, np.float32, device)
        ferrule.copy_into(random(*shape), array)
        return array

    return {"torch": SimpleNamespace(rand=rand, from_dlpack=lambda array: array)}


def published_plugin():
    graph = "g (float[n,64] x) => (float[n,32] y) { y = MatMul(x, w) }"
    Path("model.onnx").write_bytes(model(graph, {"w": random(64, 32)}))
    path = wheels.unpacked("onnxruntime-ggml==0.2.0") / "onnxruntime_ggml/lib/libonnxruntime_ggml.so"
    return {"onnxruntime_ggml": SimpleNamespace(library_path=lambda: str(path))}


def custom_node(node):
    header = '<ir_version: 10, opset_import: ["": 18, "com.example": 1]>'
    graph = f"g (float[2,3] x) => (y) {{ y = com.example.{node}(x) }}"
    onnx.save(onnx.parser.parse_model(header + graph), "model.onnx")


def language_model():
    Path("model.onnx").write_bytes(decoders.grouped())
    words = ["?", "<|im_end|>", *(f"word{i}" for i in range(2, decoders.VOCABULARY))]
    vocabulary = {"type": "WordLevel", "unk_token": "?", "vocab": {word: i for i, word in enumerate(words)}}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": vocabulary}
    Path("tokenizer.json").write_text(json.dumps(tokenizer))
    return {"tokenizers": tokenizers}


def attention_with_cache():
    graph = """g (float[1,2,8,4] past_key, float[1,2,8,4] past_value, float[1,2,1,4] new, int64[1] at)
        => (present_key, present_value, y) {
        present_key = TensorScatter(past_key, new, at)
        present_value = TensorScatter(past_value, new, at)
        y = Attention(new, present_key, present_value)
    }"""
    inputs = {"new": random(1, 2, 1, 4), "at": np.array([3])}
    names = {"session": ferrule.Session(model(graph, opset=24)), "inputs": inputs}
    return names | {"heads": 2, "capacity": 8, "size": 4, "y": np.empty_like(inputs["new"])}


ORT_PROGRAM = """
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>

int main() {
  auto* base = OrtGetApiBase;
  if (const char* path = getenv("ORT_DYLIB_PATH"))
    base = (decltype(base))dlsym(dlopen(path, RTLD_NOW), "OrtGetApiBase");
  puts(base()->GetApi(ORT_API_VERSION)->GetBuildInfoString());
}
"""


def program_on_ort():
    """Left alone, it finds the real ONNX Runtime beside it."""
    Path("app.cpp").write_text(ORT_PROGRAM)
    Path("libonnxruntime.so.1").symlink_to(LIBRARY)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    headers = max(cache.glob("ferrule/ort-headers-*/core/session"))
    flags = ["-I", headers, LIBRARY, "-Wl,--enable-new-dtags,-rpath,$ORIGIN"]
    subprocess.run(["c++", "app.cpp", "-o", "app", *flags], check=True)
    assert not subprocess.check_output(["./app"], text=True).startswith("Ferrule")


SETUPS = {
    ("bridge.md", "onnxruntime_ggml"): published_plugin,
    ("cli.md", "libvendor_ep.so"): negation,
    ("extending.md", '"Quantile"'): lambda: custom_node("Quantile<q = 0.5>"),
    ("extending.md", '"Twice"'): lambda: custom_node("Twice"),
    ("generating.md", "tokenizer.json"): language_model,
    ("generating.md", "past_key"): attention_with_cache,
    ("migrating.md", "./app"): program_on_ort,
    ("python.md", "pixels"): negation,
    ("python.md", "torch."): torch_stand_in,
}

# What must be true after a block, in its language; for the shell, in Python. `printed` is its output.
RESULTS = {
    ("README.md", "print(outputs"): "np.isclose(outputs['probabilities'].sum(), 1)",
    ("README.md", "session.fallback_events"): "session.provider == 'openvino'",
    ("README.md", "pack_weights"): "session.packed_weights.in_use",
    ("README.md", "graph.dot"): "Path('graph.dot').read_text().startswith('digraph')",
    ("bridge.md", "onnxruntime_ggml"): "session.provider == 'ggml'",
    ("compiling.md", '"ep_context"'): "(report.provider, report.format) == ('openvino', 'ep_context')",
    ("compiling.md", "ferrule::compile"): 'ferrule::Session("model.cpu.onnx").steps().size() > 0',
    ("cpp.md", "probabilities"): "std::reduce(probabilities.begin(), probabilities.end()) > 0.999",
    ("cpu.md", "bf16"): "any(step.kernel.startswith('gemm.bf16') for step in session.steps)",
    ("cuda.md", "cuda_graph"): "session.cuda_graph.in_use",
    ("extending.md", '"Quantile"'): "session.run({'x': [[1, 9, 2], [5, 4, 3]]})['y'].tolist() == [2, 4]",
    (
        "extending.md",
        '"Twice"',
    ): """session.run({{"x", ferrule::Tensor::from(std::vector(6, 4.0F), {2, 3})}})["y"]
        .tensor().values<float>()[5] == 8""",
    ("extending.md", "class Toy"): 'ferrule::Session("model.onnx", options).provider() == "toy"',
    ("generating.md", "KeyValueCache"): "0 < len(cache) < len(conversation)",
    ("generating.md", "past_key"): "(keys[:, :, 3:4] == inputs['new']).all() and (values == keys).all()",
    ("migrating.md", "get_build_info"): "printed.startswith('Ferrule') and printed.endswith(' cpu\\n')",
    ("migrating.md", "./app"): "[line.split()[0] for line in printed.splitlines()] == ['Ferrule'] * 3",
    ("placement.md", "# Relu"): "code.splitlines()[-1].removeprefix('# ') in printed.splitlines()",
    ("providers.md", "session.provider"): "session.provider == 'openvino' and not session.fallback_events",
    ("providers.md", "set_priority"): "options.registry.priority().front() == plugin",
    ("python.md", "load_plugin"): "session.provider == 'vendor'",
    ("python.md", "run_async"): "(y == future.result()['logits']).all()",
    ("python.md", "fixed.run()"): "(fixed.outputs['logits'] == -x).all()",
    ("python.md", "torch."): "logits.device == 'cuda:0'",
    ("python.md", '"optimized_onnx"'): "(report.provider, report.format) == ('cpu', 'optimized_onnx')",
    ("python.md", "backend"): "(logits == -pixels).all()",
    ("serving.md", "twin"): "(twin.run({'image': x})['probabilities'] == outputs['probabilities']).all()",
}
