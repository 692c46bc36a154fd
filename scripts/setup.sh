# Installs what the checks need, on Debian or Ubuntu. Sourced by scripts/test.
# Each `use_*` function installs its part once and points the environment at it.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/situ
cross_targets=(wasm32-unknown-unknown x86_64-pc-windows-msvc aarch64-apple-darwin)

fail() {
    echo "error: $*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

apt_install() {
    have apt-get || fail "install your system's equivalent of: $*"
    local sudo=()
    if ((EUID != 0)); then
        have sudo || fail "ask root to run: apt-get install $*"
        sudo=(sudo)
    fi
    mkdir -p "$cache"
    # Steps run side by side, and apt fails rather than wait for another apt.
    {
        flock 9
        "${sudo[@]}" apt-get update -qq
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
    } 9>"$cache/apt.lock"
}

# conda_install FOLDER PACKAGE...
conda_install() {
    local prefix=$1
    shift
    have micromamba || fail "micromamba is needed to install $1 from conda-forge. It is one" \
        "program: get it from github.com/mamba-org/micromamba-releases and put it on PATH"
    # An interrupted install leaves a folder that micromamba refuses to reuse.
    rm -rf "$prefix"
    micromamba create --quiet --yes --root-prefix "$cache/mamba" --prefix "$prefix" \
        --override-channels --channel conda-forge "$@"
}

use_rust() {
    have cargo || fail "cargo is missing; install Rust 1.95 or later, for example with rustup"
    have cc || apt_install gcc libc6-dev
    [[ -s /etc/ssl/certs/ca-certificates.crt ]] || apt_install ca-certificates
    if ! { cargo fmt --version && cargo clippy --version; } &>/dev/null; then
        have rustup || fail "install rustfmt and clippy"
        rustup component add rustfmt clippy
    fi
}

use_actionlint() {
    PATH=$PATH:$cache/actionlint/bin
    have actionlint || conda_install "$cache/actionlint" actionlint=1.7.12
}

# Lavapipe is a software GPU. Debian's own is too old to have f16, f64 and subgroups of 8.
use_gpu() {
    [[ $(PATH=$PATH:/sbin ldconfig -p) == *libvulkan.so.1* ]] || apt_install libvulkan1
    # Mesa prints a complaint if this is unset.
    export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-$cache}
    # The tests spend more time compiling shaders than running them, and this halves that.
    export GALLIVM_PERF=${GALLIVM_PERF-nopt}
    # No test may run kernels that an earlier tuning chose.
    export SITU_CACHE=off
    [[ -z ${VK_ICD_FILENAMES:-} ]] || return 0
    export VK_ICD_FILENAMES=$cache/lavapipe/share/vulkan/icd.d/lvp_icd.$(uname -m).json
    [[ -f $VK_ICD_FILENAMES ]] || conda_install "$cache/lavapipe" 'mesa-lavapipe=26'
}

# The `mpi` feature's bindings are generated from Open MPI's headers, by libclang.
use_mpi() {
    have mpirun && have mpicc && [[ -f $(mpicc --showme:incdirs | cut -d ' ' -f 1)/mpi.h ]] ||
        apt_install openmpi-bin libopenmpi-dev
    [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
        apt_install libclang-dev
}

# A virtual screen and mouse for the desktop example, and the libraries that winit loads.
use_display() {
    local libraries name
    libraries=$(PATH=$PATH:/sbin ldconfig -p)
    for name in libxkbcommon-x11 libXcursor libXi libX11-xcb; do
        have Xvfb && have xdotool && [[ $libraries == *$name.so* ]] && continue
        apt_install xvfb xdotool libxkbcommon-x11-0 libxcursor1 libxi6 libx11-xcb1
        return
    done
}

# use_venv FOLDER REQUIREMENTS
use_venv() {
    local venv=$1 requirements=$2
    if [[ -x $venv/bin/python ]] && cmp -s "$requirements" "$venv/installed.txt"; then
        return
    fi
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --requirement "$requirements"
    cp "$requirements" "$venv/installed.txt"
}

use_python() {
    export SITU_TEST_PYTHON=$cache/python/bin/python
    use_venv "$cache/python" scripts/requirements.txt
}

# NVRTC compiles CUDA with no card. It is pinned, since the tests count the registers that it spills.
# The host's C++ compiler runs the same kernels.
use_nvrtc() {
    have c++ || apt_install g++
    [[ -z ${SITU_TEST_NVRTC:-} ]] || return 0
    local version=13.0.88
    local prefix=$cache/nvrtc-$version
    export SITU_TEST_NVRTC=$prefix/nvidia/cu13/lib
    [[ ! -f $prefix/installed ]] || return 0
    use_python
    rm -rf "$prefix"
    "$SITU_TEST_PYTHON" -m pip install --quiet --target "$prefix" "nvidia-cuda-nvrtc==$version"
    touch "$prefix/installed"
}

use_node() {
    have node && have npm || fail "install Node.js 20.19 or later, with npm"
    local folder
    for folder; do
        cmp -s "$folder/package-lock.json" "$folder/node_modules/installed.json" && continue
        npm ci --prefix "$folder" --no-audit --no-fund --loglevel error
        cp "$folder/package-lock.json" "$folder/node_modules/installed.json"
    done
}

use_chromium() {
    [[ -n ${SITU_TEST_CHROMIUM:-} ]] || have chromium || have chromium-browser ||
        have google-chrome || apt_install chromium
}

# Changes the target folder, and PATH where rustup cannot download, so call it in a subshell.
use_cross_targets() {
    local prefix=$cache/rust-cross version=1.96.0
    # A folder of its own: this may be another compiler, and runs beside the native build.
    export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/cross
    if [[ ! -f $prefix/installed ]]; then
        if have rustup && rustup --quiet target add "${cross_targets[@]}" 2>/dev/null; then
            return
        fi
        local libraries=("${cross_targets[@]/#/rust-std-}")
        conda_install "$prefix" "rust=$version" "rust-src=$version" "${libraries[@]/%/=$version}"
        touch "$prefix/installed"
    fi
    export PATH=$prefix/bin:$PATH
}

# Call it after `use_cross_targets`, whose own compiler comes with the source.
use_rust_source() {
    [[ -d $(rustc --print sysroot)/lib/rustlib/src ]] || rustup --quiet component add rust-src ||
        fail "install the source of Rust's standard library (rust-src)"
}
