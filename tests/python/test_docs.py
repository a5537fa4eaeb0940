"""Every code block of the README and docs runs as it is written, and what the text points at exists."""

import argparse
import os
import re
import runpy
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from bench import models
from bridge_doubles import BUILD
from doc_examples import BLOCKS, FENCE, PAGES, RESULTS, ROOT, SETUPS, fill_folder

# Its blocks quote the source, and are no programs.
QUOTING_PAGE = "architecture.md"
# A block with these words gets the stand-in for a GPU.
CUDA_WORDS = 'Require("cuda")'

EXAMPLE_TESTS = "tests/python/test_examples.py"
# What runs each: a target of make, or a file and the test or command in it.
BLOCKS_RUN_ELSEWHERE = {
    ("ray.md", "map_batches"): "tests/python/test_ray.py::test_the_example_in_the_docs",
    ("cpp.md", "find_package"): "examples/CMakeLists.txt::installed_provider_example",
}
# Lines that install, build, download or take minutes, by how they start. Only their arguments are checked
# here. None stands for one that no test runs.
LINES_RUN_ELSEWHERE = {
    "make run": ".ci/run::make run",
    "make test": ".ci/run::make test",
    "make CMAKE_FLAGS=": ".ci/run::make run CMAKE_FLAGS",
    "pip install .": "tests/python/test_install.py::test_pip_installs_from_git",
    "scripts/install ": None,
    "cmake -S . ": "make build",
    "cmake --install ": "examples/CMakeLists.txt::installed_provider_example",
    "cmake -S examples/provider ": "examples/CMakeLists.txt::installed_provider_example",
    "/tmp/toy/toy_provider ": "examples/CMakeLists.txt::installed_provider_example",
    "pytest tests/python/test_compile_writer.py ": "make test",
    "python examples/embed_sentences.py": f"{EXAMPLE_TESTS}::test_embed_sentences_pairs_sentences_by_meaning",
    "python examples/classify_photo.py": None,
    "python examples/chat.py": f"{EXAMPLE_TESTS}::test_chat_answers_each_message",
    "python -m bench.models ": "make bench",
    "tar xf ferrule-gpu.tar.gz ": None,
    "ferrule-gpu/run ": None,
}
NEVER_RUN_HERE = re.compile(r"\b(make|cmake|pip|pytest|sudo|apt|apt-get|micromamba|curl|wget|git)\b|-m bench")


def blocks_in(language):
    return [
        block
        for block in BLOCKS
        if block.language == language
        and block.page != QUOTING_PAGE
        and not block.entries(BLOCKS_RUN_ELSEWHERE)
    ]


def without_comment(line):
    return re.sub(r"(^|\s)#.*", "", line).strip()


def shell_lines(block, *, elsewhere):
    lines = filter(None, map(without_comment, block.code.splitlines()))
    return [line for line in lines if line.startswith(tuple(LINES_RUN_ELSEWHERE)) == elsewhere]


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def set_up(block, names):
    for setup in block.entries(SETUPS):
        names |= setup() or {}


def assert_results(block, names):
    for result in block.entries(RESULTS):
        assert eval(result, names | {"code": block.code, "Path": Path}), f"after {block}: {result}"


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return fill_folder()


def test_every_block_has_a_test():
    tested = blocks_in("python") + blocks_in("sh") + blocks_in("cpp")
    left = [block for block in BLOCKS if block not in tested and block.page != QUOTING_PAGE]
    assert [str(block) for block in left if not block.entries(BLOCKS_RUN_ELSEWHERE)] == []
    for page, path in PAGES.items():
        assert "```" not in FENCE.sub("", path.read_text()), f"{page} has a block that was not found"


def test_the_tables_name_only_what_exists():
    for key in [*SETUPS, *RESULTS, *BLOCKS_RUN_ELSEWHERE]:
        assert any(block.entries({key: True}) for block in BLOCKS), key
    for start in LINES_RUN_ELSEWHERE:
        assert any(line.startswith(start) for line in UNRUN_LINES), start
    for place in filter(None, {*BLOCKS_RUN_ELSEWHERE.values(), *LINES_RUN_ELSEWHERE.values()}):
        if place.startswith("make "):
            check_make(place.split()[1:])
        else:
            file, test = place.split("::")
            assert re.search(rf"\b{test}\b", (ROOT / file).read_text()), place


@pytest.mark.parametrize("page", sorted({block.page for block in blocks_in("python")}))
def test_python(page, names, capsys, request):
    """The blocks of a page continue one another."""
    for block in blocks_in("python"):
        if block.page == page:
            if CUDA_WORDS in block.code:
                request.getfixturevalue("double")
            set_up(block, names)
            # With the page's line numbers, so that a traceback shows the example.
            exec(compile("\n" * (block.line - 1) + block.code, PAGES[page], "exec"), names)
            assert_results(block, names | {"printed": capsys.readouterr().out})
    # Its sessions go now, and not in some later test's collection.
    names.clear()


@pytest.mark.unsanitized
@pytest.mark.parametrize("block", [b for b in blocks_in("sh") if shell_lines(b, elsewhere=False)], ids=str)
def test_shell(block, names):
    script = "\n".join(shell_lines(block, elsewhere=False))
    assert not NEVER_RUN_HERE.search(script), "add the line to LINES_RUN_ELSEWHERE"
    set_up(block, names)
    path = os.pathsep.join([str(BUILD / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = output_of("bash", "-euo", "pipefail", "-c", script, env=os.environ | {"PATH": path})
    assert_results(block, {"printed": printed})


@pytest.fixture(scope="module")
def cpp_program(tmp_path_factory):
    """Each block is the body of a function, which the program's argument selects."""
    includes = ["#include <ferrule/ferrule.hpp>"]
    includes += [f"#include <{name}>" for name in ("algorithm", "cmath", "numeric", "stdexcept")]
    cases = []
    for block in blocks_in("cpp"):
        includes += re.findall("^#include.*", block.code, re.MULTILINE)
        body = re.sub("^#include.*", "", block.code, flags=re.MULTILINE)
        holds = " && ".join(f"({result})" for result in ["true", *block.entries(RESULTS)])
        cases.append(
            f'if (name == "{block}") {{\n#line {block.line} "{block.page}"\n{body}return !({holds}); }}'
        )
    main = ["int main(int, char** arguments) { const std::string name = arguments[1];", *cases, "return 2; }"]
    program, library = tmp_path_factory.mktemp("cpp") / "examples", BUILD / "lib"
    flags = ["-std=c++20", "-O0", "-I", ROOT / "include", "-L", library, f"-Wl,-rpath,{library}"]
    output_of("c++", "-xc++", "-", *flags, "-lferrule", "-o", program, input="\n".join(includes + main))
    return program


@pytest.mark.unsanitized
@pytest.mark.parametrize("block", blocks_in("cpp"), ids=str)
def test_cpp(block, cpp_program, names):
    set_up(block, names)
    output_of(cpp_program, str(block))


@cache
def text_of(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def squeezed(code):
    return "".join(code.split())


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.page == QUOTING_PAGE], ids=str)
def test_a_quotation_is_in_the_source(block):
    is_found = squeezed(block.code) in squeezed(text_of("src/**/*.?pp", "tests/python/test_ops_*.py"))
    assert is_found, block.code


def test_the_cmake_lines_are_those_of_the_example_that_is_built():
    (block,) = [block for block in BLOCKS if block.language == "cmake"]
    built = text_of("examples/provider/CMakeLists.txt").replace("(toy_provider ", "(app ").splitlines()
    assert set(map(without_comment, block.code.splitlines())) <= set(built)


def check_make(arguments):
    output_of("make", "--dry-run", *arguments, cwd=ROOT)


def check_arguments(script, arguments, monkeypatch):
    """Runs a Python program until it has parsed them."""
    parse, parsed = argparse.ArgumentParser.parse_args, []

    def parse_and_exit(parser):
        parsed.append(parse(parser, arguments))
        sys.exit()

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_exit)
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / script), run_name="__main__")
    assert parsed


def check_command(words, monkeypatch, pytestconfig):
    match words:
        case ["make", *arguments]:
            check_make(arguments)
        case ["scripts/install", *providers]:
            offered = re.search(r"Choose from: (.*)\.", text_of("scripts/install"))[1].split(", ")
            assert os.access(ROOT / "scripts/install", os.X_OK)
            assert set(providers) <= set(offered)
        case ["python", "-m", "bench.models", *wanted]:
            assert set(wanted) <= set(models._NAMES)
        case ["python", script, *arguments]:
            check_arguments(script, arguments, monkeypatch)
        case ["ferrule-gpu/run", *arguments]:
            check_arguments("bench/gpu/__main__.py", arguments, monkeypatch)
        case ["tar", "xf", archive]:
            assert f'"{archive.removesuffix(".tar.gz")}"' in text_of("bench/gpu/bundle.py")
        case ["pytest", file, option, _]:
            assert (ROOT / file).is_file()
            assert pytestconfig.getoption(option)
        case ["cmake", "-S", folder, "-B", *_]:
            assert (ROOT / folder / "CMakeLists.txt").is_file()
        case ["/tmp/toy/toy_provider", file]:
            assert (ROOT / file).is_file()
        case _:
            assert words[:2] in (["cmake", "--build"], ["cmake", "--install"], ["pip", "install"])


UNRUN_LINES = sorted({line for block in blocks_in("sh") for line in shell_lines(block, elsewhere=True)})


@pytest.mark.parametrize("line", UNRUN_LINES)
def test_a_line_that_is_not_run_has_valid_arguments(line, monkeypatch, pytestconfig):
    for command in line.split("&&"):
        with monkeypatch.context() as patch:
            check_command(shlex.split(command), patch, pytestconfig)
    for variable in re.findall(r"(?:-D|cmake\.define\.)(?!CMAKE_)(\w+)", line):
        assert variable in text_of("CMakeLists.txt", "cmake/*.cmake", "src/**/CMakeLists.txt")


def prose_of(path):
    return FENCE.sub("", path.read_text())


def anchors_of(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{a}-{n}" if (n := anchors[:i].count(a)) else a for i, a in enumerate(anchors)}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(PAGES[page])):
        file, _, anchor = link.partition("#")
        target = PAGES[page].parent / file if file else PAGES[page]
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", PAGES)
def test_the_files_and_targets_in_the_text_exist(page):
    prose = prose_of(PAGES[page])
    paths = re.findall(r"`((?:bench|cmake|examples|include|python|scripts|src|tests)/[\w./*-]+)", prose)
    assert [path for path in paths if not any(ROOT.glob(path))] == []
    targets = re.findall(r"^([\w-]+):", text_of("Makefile"), re.MULTILINE)
    assert set(re.findall(r"`make ([a-z][\w-]*)", prose)) <= set(targets)


def test_the_page_on_the_command_line_has_its_flags_and_no_others():
    commands = re.findall(r"^\| `ferrule (\w+)", prose_of(PAGES["cli.md"]), re.MULTILINE)
    helps = "".join(output_of(BUILD / "bin/ferrule", command, "--help") for command in commands)

    def flags(text):
        return set(re.findall(r"--(?:no-)?(?!no-)([a-z][\w-]+)", text))

    # The page gives -i and -o by their short names.
    assert flags(prose_of(PAGES["cli.md"])) == flags(helps) - {"help", "input", "output", "output-folder"}
