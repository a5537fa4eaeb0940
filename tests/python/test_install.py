"""The ways to install, and what the libraries export."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import ferrule

ROOT = Path(__file__).parents[2]
LIBRARIES = Path(ferrule.__file__).parents[2] / "lib"
CLEAN = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **{"env": CLEAN, **options})
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def exports(library):
    return output_of(
        "nm", "--dynamic", "--defined-only", "--just-symbols", "--demangle", library
    ).splitlines()


@pytest.mark.unsanitized
def test_nothing_else_is_exported():
    assert all("ferrule::" in name for name in exports(LIBRARIES / "libferrule.so"))
    assert exports(ferrule._native.__file__) == ["PyInit__native"]
    modules = {
        path.stem.removeprefix("libferrule_"): exports(path) for path in LIBRARIES.glob("libferrule_*.so")
    }
    assert modules.pop("image_codecs") == ["ferrule_decode_image"]
    assert {"openvino", "webgpu"} <= set(modules)
    for names in modules.values():
        assert sorted(names) == ["ferrule_build", "ferrule_provider_module"]


@pytest.mark.unsanitized
def test_a_missing_library_is_named_with_its_command(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "hwy")]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *hidden],
        env={**CLEAN, "GIT_ALLOW_PROTOCOL": "file"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode != 0
    assert "sudo apt-get install libhwy-dev libfmt-dev" in done.stderr


def assert_runs_the_readmes_example(folder, requirement, **variables):
    output_of(sys.executable, "-m", "venv", folder / "env")
    output_of(folder / "env/bin/pip", "install", requirement, env={**CLEAN, **variables})
    shutil.copytree(ROOT / "examples/shapes", folder / "examples/shapes")
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    printed = output_of(folder / "env/bin/python", "-c", example, cwd=folder)
    assert sum(map(float, printed.strip("[]\n").split())) == pytest.approx(1, abs=1e-4)
    assert "probabilities" in output_of(
        folder / "env/bin/ferrule", "inspect", "examples/shapes/shapes.onnx", cwd=folder
    )


@pytest.mark.heavy
def test_the_wheel_is_small_typed_and_complete(tmp_path):
    (wheel,) = (ROOT / "dist").glob(f"ferrule-{ferrule.__version__}-*.whl")
    assert wheel.stat().st_size < 10_000_000
    assert {"ferrule/py.typed", "ferrule/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    assert_runs_the_readmes_example(tmp_path, wheel)
    (package,) = tmp_path.glob("env/lib/*/site-packages/ferrule")
    for library in package.rglob("*.so*"):
        for name, path in re.findall(r"(\S+) => (\S+)", output_of("ldd", library)):
            assert path.startswith(str(package)) or re.match(r"lib(c|m|gcc_s|stdc\+\+)\.", name), (
                library,
                name,
            )


@pytest.mark.heavy
def test_pip_installs_from_git(tmp_path):
    # With these, its paths look to ccache like those of the checkout.
    cached = {
        "CXX": os.environ.get("CXX", "c++"),
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(tmp_path),
        "SKBUILD_BUILD_DIR": "build/pip",
        "TMPDIR": str(tmp_path),
    }
    assert_runs_the_readmes_example(tmp_path, f"git+{ROOT.as_uri()}", **cached)
