#!/bin/sh
# Compiles a translated kernel, unchanged, to a library that runs it on the host.
#
#     compile.sh KERNEL.cu OUT.so CACHE_FOLDER
#
# kernel.cpp says what the library exports. CXXFLAGS adds flags, such as a sanitizer's.
set -eu
here=$(dirname "$0")
compile="${CXX:-c++} -std=c++17 -w -pipe -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti"

# The scheduler is the same for every kernel, so it is compiled once.
version=$(cat "$here/grid.h" "$here/grid.cpp" | cksum)
grid=$3/grid-${version%% *}.o
if [ ! -f "$grid" ]; then
    mkdir -p "$3"
    # A fortified longjmp refuses to change stacks.
    $compile -O2 -U_FORTIFY_SOURCE -c "$here/grid.cpp" -o "$grid.$$"
    mv "$grid.$$" "$grid"
fi

# Most kernels run once, on little data, so optimising them would not pay.
exec $compile -O0 -fno-asynchronous-unwind-tables -fno-strict-aliasing -shared \
    -include "$here/cuda.h" -include "$1" "$here/kernel.cpp" "$grid" \
    -nodefaultlibs -lm -lc ${CXXFLAGS:-} -o "$2"
