#!/usr/bin/env bash
# Builds and runs a program outside the checkout, against tilegrad as a user would get it. The program trains, loads a
# model folder and uses an OpenCL device, so the machine needs a runtime such as PoCL.
#
#   check.sh installed BUILD         an install of BUILD, moved to another prefix
#   check.sh examples BUILD COMMIT   as installed, and builds the examples of that commit too, unchanged
#   check.sh packed BUILD            the archive that CPack makes of BUILD
#   check.sh system                  the package that this machine has, such as CPack's for Debian
#   check.sh subdirectory            the sources, which it compiles anew
#   check.sh fetch                   the same for the last commit, through FetchContent
#   check.sh unobtrusive             as subdirectory, but stops after checking what the user's project got
#
# Further flags go to CMake: -DBUILD_SHARED_LIBS=ON for the sources, or '-DCOMPONENTS=onnx;mpi' for a package.
set -euo pipefail

way=$1
shift
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$root/tests/package/consumer" "$work/source"
cp -r "$root/tests/models/files/llama" "$work/model"
cd "$work"

case $way in
    installed)
        cmake --install "$1" --prefix first >/dev/null
        mv first prefix
        flags=("-DCMAKE_PREFIX_PATH=$work/prefix" "${@:2}")
        ;;
    examples)
        cmake --install "$1" --prefix prefix >/dev/null
        git -C "$root" archive "$2" examples | tar -x -C source
        flags=("-DCMAKE_PREFIX_PATH=$work/prefix" '-DCOMPONENTS=onnx;mpi;tokenizer' "${@:3}")
        ;;
    packed)
        cpack --config "$1/CPackConfig.cmake" -G TGZ -B archive >/dev/null
        mkdir prefix && tar -xf archive/*.tar.gz -C prefix --strip-components=1
        flags=("-DCMAKE_PREFIX_PATH=$work/prefix" "${@:2}")
        ;;
    system) flags=("$@") ;;
    subdirectory | unobtrusive) flags=(-DWAY=subdirectory "-DSOURCE=$root" "$@") ;;
    fetch) flags=(-DWAY=fetch "-DSOURCE=file://$root" "$@") ;;
    *) echo "check.sh: unknown way '$way'" >&2 && exit 2 ;;
esac
cmake -S source -B build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${flags[@]}"

if ! ctest --test-dir build --show-only | grep -q 'Total Tests: 0'; then
    echo "tilegrad added tests to the user's project" >&2 && exit 1
fi
if grep '"command".*source/main.cpp' build/compile_commands.json | sed "s|${CXXFLAGS:-^}||" | grep -E ' -(W|O|m|f)'; then
    echo "tilegrad added flags to the user's program" >&2 && exit 1
fi
[[ $way == unobtrusive ]] && exit

cmake --build build --parallel "$(getconf _NPROCESSORS_ONLN)"
build/train model
[[ ! -e build/components ]] || build/components
if [[ $* == *BUILD_SHARED_LIBS=ON* ]]; then ldd build/train | grep libtilegrad.so; fi
