#!/bin/sh
# Builds the stand-in for NVIDIA's libraries under PARENT, unless it is there, and prints its folder.
#
#     SITU_CUDA_LIBRARIES=$(sh tests/cuda/standin/build.sh target/tmp)
set -eu
here=$(cd "$(dirname "$0")" && pwd)
shim=$here/../shim
version=$({ echo "$here"; cat "$here"/* "$shim"/*; } | cksum)
mkdir -p "$1/standin-${version%% *}"
folder=$(cd "$1/standin-${version%% *}" && pwd)

if [ ! -f "$folder/libcuda.so.1" ]; then
    # One library serves under all three names. As one unit, it reads the standard headers once.
    ${CXX:-c++} -std=c++17 -O1 -Wall -Wextra -Wno-missing-field-initializers -Werror -pthread \
        -fPIC -shared -fvisibility=hidden -Wl,-Bsymbolic -DFOLDER="\"$folder\"" -DSHIM="\"$shim\"" \
        -include "$here/memory.cpp" -include "$here/nvrtc.cpp" -include "$here/cublas.cpp" \
        -include "$shim/grid.cpp" "$here/driver.cpp" -ldl -o "$folder/draft-$$"
    ln -sf libcuda.so.1 "$folder/libnvrtc.so.13"
    ln -sf libcuda.so.1 "$folder/libcublas.so.13"
    mv "$folder/draft-$$" "$folder/libcuda.so.1"
fi
echo "$folder"
