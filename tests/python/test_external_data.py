"""Weights in files of their own: where they are looked for, and which files a model may not read."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import ferrule
from graphs import assert_same, check, model, random

W = random(6)
ADD = "g (float[6] x) => (float[6] y) { y = Add(x, w) }"


def external(dims=(6,), data_type=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name="w", data_type=data_type, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def model_with(tensor, graph=ADD):
    proto = onnx.load_from_string(model(graph))
    proto.graph.initializer.append(tensor)
    return proto.SerializeToString()


def lay_out(root, files):
    """Bytes make a file, and a string a link to that path."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.symlink_to(os.path.relpath(root / content, path.parent))
        else:
            path.write_bytes(content)


def assert_loads(source, **options):
    check(source, {"x": np.ones(6, np.float32)}, [W + 1], **options)


def refusal(source, message, **options):
    with pytest.raises(ferrule.Error, match=message) as caught:
        ferrule.Session(source, **options)
    return caught.value


MODEL = model_with(external(location="w.bin"))
DATA = W.tobytes()
REPO = "hub/models--org--name"
SNAPSHOT = f"{REPO}/snapshots/1a2b/onnx"
IN_SNAPSHOT = {f"{SNAPSHOT}/m.onnx": f"{REPO}/blobs/m", f"{SNAPSHOT}/w.bin": f"{REPO}/blobs/w"}

# The first entry of each is the path that is loaded.
LAYOUTS = {
    "beside the model": {"m.onnx": MODEL, "w.bin": DATA},
    "in a subfolder": {"m.onnx": model_with(external(location="./a/b..c")), "a/b..c": DATA},
    "odd offset": {
        "m.onnx": model_with(external(location="w", offset=3, length=24)),
        "w": b"abc" + DATA + b"d",
    },
    "length of zero": {"m.onnx": model_with(external(location="w", length=0)), "w": DATA},
    "not ASCII": {"模型 é/m.onnx": model_with(external(location="重み.bin")), "模型 é/重み.bin": DATA},
    "link within the folder": {"m.onnx": MODEL, "w.bin": "store/w", "store/w": DATA},
    "beside the link, not its target": {
        "a/m.onnx": "b/m",
        "a/w.bin": DATA,
        "b/m": MODEL,
        "b/w.bin": bytes(24),
    },
    "both link into one folder": {"a/m.onnx": "b/m", "a/w.bin": "b/w", "b/m": MODEL, "b/w": DATA},
    "hub cache": {**IN_SNAPSHOT, f"{REPO}/blobs/m": MODEL, f"{REPO}/blobs/w": DATA},
    "hub cache, shared data": {
        **IN_SNAPSHOT,
        f"{REPO}/blobs/m": MODEL,
        f"{REPO}/blobs/w": "hub/blobs/cd/w",
        "hub/blobs/cd/w": DATA,
    },
    "hub cache, shared model": {
        **IN_SNAPSHOT,
        f"{REPO}/blobs/m": "hub/blobs/ab/m",
        f"{REPO}/blobs/w": DATA,
        "hub/blobs/ab/m": MODEL,
    },
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_that_load(tmp_path, monkeypatch, files):
    lay_out(tmp_path / "real", files)
    (tmp_path / "alias").symlink_to("real")
    path = tmp_path / "real" / next(iter(files))
    assert_loads(path)
    assert_loads(tmp_path / "alias" / next(iter(files)))
    monkeypatch.chdir(path.parent)
    assert_loads(path.name)


def test_a_hard_link(tmp_path):
    lay_out(tmp_path, {"a/m.onnx": MODEL, "b/w": DATA})
    (tmp_path / "a/w.bin").hardlink_to(tmp_path / "b/w")
    assert_loads(tmp_path / "a/m.onnx")


# A location, the model's folder, and the links that lead from there to a-private/w. That folder's name starts
# with the name of the model's.
ESCAPES = {
    "absolute": ("{root}/a-private/w", "a", {}),
    "parent": ("../a-private/w", "a", {}),
    "parent inside": ("sub/../../a-private/w", "a", {"a/sub/file": b""}),
    "linked file": ("w.bin", "a", {"a/w.bin": "a-private/w"}),
    "linked folder": ("sub/w", "a", {"a/sub": "a-private"}),
    "link out of a hub cache": ("w.bin", SNAPSHOT, {f"{SNAPSHOT}/w.bin": "a-private/w"}),
    "linked blob store": (
        "w.bin",
        SNAPSHOT,
        {f"{SNAPSHOT}/w.bin": f"{REPO}/blobs/w", f"{REPO}/blobs": "a-private"},
    ),
}


@pytest.mark.parametrize(("location", "folder", "links"), ESCAPES.values(), ids=ESCAPES)
def test_an_escape_is_refused_until_its_folder_is_allowed(tmp_path, location, folder, links):
    location = location.format(root=tmp_path)
    files = {
        f"{folder}/m.onnx": model_with(external(location=location)),
        "a-private/w": DATA,
        "other/w": DATA,
    }
    lay_out(tmp_path, files | links)
    path = tmp_path / folder / "m.onnx"
    for folders in ([], [tmp_path / "other"]):
        error = refusal(
            path, f"'{re.escape(location)}'.*external_data_folders", external_data_folders=folders
        )
        assert error.code == "invalid_model"
    assert_loads(path, external_data_folders=[tmp_path / "a-private"])


def test_a_refusal_does_not_tell_whether_the_file_exists(tmp_path):
    lay_out(tmp_path, {"a/m.onnx": model_with(external(location="../w"))})
    before = refusal(tmp_path / "a/m.onnx", "external_data_folders")
    lay_out(tmp_path, {"w": DATA})
    assert str(refusal(tmp_path / "a/m.onnx", "external_data_folders")) == str(before)


def test_added_folders_are_searched_in_order(tmp_path, monkeypatch):
    lay_out(tmp_path, {"a/m.onnx": MODEL, "b/w.bin": DATA, "c/w.bin": bytes(24)})
    monkeypatch.chdir(tmp_path / "b")
    assert refusal(MODEL, "given as bytes.*external_data_folders").code == "not_found"
    for source in (MODEL, tmp_path / "a/m.onnx"):
        assert_loads(source, external_data_folders=[tmp_path / name for name in ("absent", "a", "b", "c")])


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 24\n"
FAULTS = {
    "missing": ({}, {}, "not_found", "'w.bin', which is not in"),
    "broken link": ({}, {"w.bin": "gone"}, "not_found", "'w.bin', which is not in"),
    "folder": ({}, {"w.bin/file": b""}, "io", "'w.bin' is a folder"),
    "empty": ({}, {"w.bin": b""}, "invalid_model", "'w.bin': it is empty"),
    "short": ({}, {"w.bin": DATA[:-1]}, "invalid_model", "'w.bin': it is cut short.*has 23 bytes"),
    "lfs": ({}, {"w.bin": LFS_POINTER}, "invalid_model", "'w.bin': it is a Git LFS pointer"),
    "html": ({}, {"w.bin": b"<html><body>Please sign in</body></html>"}, "invalid_model", "an HTML page"),
    "offset wraps": ({"offset": 2**64 - 8}, {"w.bin": DATA}, "invalid_model", "cut short"),
    "negative offset": ({"offset": -8}, {"w.bin": DATA}, "invalid_model", "offset '-8'"),
    "wrong length": ({"length": 20}, {"w.bin": DATA}, "invalid_model", "takes 24 bytes, but it has 20"),
    "no location": ({"location": ""}, {}, "invalid_model", "names no location"),
    "null byte": ({"location": "w.bin\0x"}, {"w.bin": DATA}, "invalid_model", "null byte"),
}


@pytest.mark.parametrize(("entries", "files", "code", "message"), FAULTS.values(), ids=FAULTS)
def test_faulty_data(tmp_path, entries, files, code, message):
    lay_out(tmp_path, {"m.onnx": model_with(external(**{"location": "w.bin"} | entries)), **files})
    assert refusal(tmp_path / "m.onnx", message).code == code


@pytest.mark.parametrize("one_file", [True, False])
def test_what_onnx_saves_including_attributes_and_subgraphs(tmp_path, one_file):
    graph = """g (bool c, float[6] x) => (float[6] y) <int64[1] size = {6}> {
        k = Constant<value = float[1] {2}>()
        filled = ConstantOfShape<value = float[1] {3}>(size)
        y = If<then_branch = t () => (float[6] r) <float[1] inner = {5}> { r = Sum(x, w, k, filled, inner) },
               else_branch = e () => (float[6] r) { r = Neg(x) }>(c)
    }"""
    proto = onnx.load_from_string(model(graph, {"w": W}))
    constant, fill, branch = (node.attribute[0] for node in proto.graph.node)
    for tensor in (constant.t, fill.t, branch.g.initializer[0]):
        # Only raw data is moved out.
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save(
        proto,
        tmp_path / "m.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        size_threshold=0,
        convert_attribute=True,
    )
    assert constant.t.data_location == fill.t.data_location == TensorProto.EXTERNAL
    check(tmp_path / "m.onnx", {"c": np.array(True), "x": W}, [2 * W + 10])


def test_the_values_of_a_sparse_initializer(tmp_path):
    proto = onnx.load_from_string(model(ADD))
    indices = onnx.numpy_helper.from_array(np.arange(6))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(external(location="w.bin"), indices, [6]))
    lay_out(tmp_path, {"m.onnx": proto.SerializeToString(), "w.bin": DATA})
    assert_loads(tmp_path / "m.onnx")


def test_the_files_may_be_overwritten_under_a_session(tmp_path):
    lay_out(tmp_path, {"m.onnx": MODEL, "w.bin": DATA})
    session = ferrule.Session(tmp_path / "m.onnx")
    lay_out(tmp_path, {"m.onnx": b"", "w.bin": b""})
    assert_same(session.run({"x": W})["y"], 2 * W)


@pytest.mark.parametrize(("offset", "count"), [(2**32 + 4, 6), (0, 2**29 + 6)], ids=["offset", "size"])
def test_offsets_and_sizes_beyond_31_bits(tmp_path, offset, count):
    graph = "g (int64[6] i) => (float[6] y) { y = Gather(w, i) }"
    lay_out(tmp_path, {"m.onnx": model_with(external([count], location="w", offset=offset), graph)})
    with (tmp_path / "w").open("wb") as file:
        file.seek(offset + 4 * (count - 6))
        file.write(DATA)
    assert_same(ferrule.Session(tmp_path / "m.onnx").run({"i": np.arange(count - 6, count)})["y"], W)


@pytest.mark.parametrize("path", ["m.onnx", "./m.onnx"])
def test_the_folder_of_a_missing_file_is_named_plainly(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path, {"m.onnx": model_with(external(location="w.bin"))})
    refusal(path, re.escape(f"is not in '{tmp_path.resolve()}'."))
