"""Runs a Python program with Ferrule in the place of ONNX Runtime."""

import importlib.util
import os
import runpy
import sys
from pathlib import Path

from ferrule.ort._install import STAND_IN_FOLDER, install, library_folder

USAGE = f"""usage: python -m ferrule.ort SCRIPT [ARGUMENT ...]
       python -m ferrule.ort -m MODULE [ARGUMENT ...]
       python -m ferrule.ort --library-folder

{__doc__}
--library-folder prints where libonnxruntime.so.1 is, for programs in other languages."""


def _take_over() -> None:
    install()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STAND_IN_FOLDER, os.environ.get("PYTHONPATH")]))


def main() -> None:
    # Not argparse: all that follows the program's name is its own, options included.
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(USAGE)
        case ["--library-folder"]:
            try:
                print(library_folder())
            except FileNotFoundError as error:
                sys.exit(f"error: {error}")
        case ["-m", module, *arguments]:
            _take_over()
            if module.startswith(".") or not importlib.util.find_spec(module.partition(".")[0]):
                sys.exit(f"error: there is no module named {module!r}")
            sys.argv = [module, *arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if not script.startswith("-"):
            if not Path(script).exists():
                sys.exit(f"error: there is no script at {script!r}")
            sys.argv = [script, *arguments]
            # As `python script.py` has it, in place of the working directory.
            if not getattr(sys.flags, "safe_path", False):
                sys.path[0] = str(Path(script).resolve().parent)
            _take_over()
            runpy.run_path(script, run_name="__main__")
        case _:
            print(USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
