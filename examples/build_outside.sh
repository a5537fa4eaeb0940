#!/bin/sh
# Installs a build of Ferrule into a temporary folder, builds a copy of an example against it there, and runs it.
# Arguments: cmake, the build folder, the example's folder, its program, and the program's argument.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" --install "$2" --prefix "$work/prefix" --component library >/dev/null
cp -R "$3" "$work/source"
"$1" -S "$work/source" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
"$1" --build "$work/build"
"$work/build/$4" "$5"
