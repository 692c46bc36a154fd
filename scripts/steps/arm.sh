# Runs the CPU back end on an emulated aarch64. Sourced by scripts/test.

arm_target=aarch64-unknown-linux-gnu

# Changes the environment as `use_cross_targets` does, so call it in a subshell.
use_arm() {
    have qemu-aarch64 && have aarch64-linux-gnu-gcc && [[ -f /usr/aarch64-linux-gnu/lib/libc.so ]] ||
        apt_install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64
    # The plainest Armv8 core: it has NEON and nothing newer, and is quick to emulate.
    export QEMU_CPU=cortex-a53 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    export CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

    use_cross_targets
    [[ ! -d $(rustc --print sysroot)/lib/rustlib/$arm_target ]] || return 0
    if [[ $(command -v rustc) != "$cache"/* ]]; then
        rustup --quiet target add "$arm_target"
        return
    fi
    micromamba install --quiet --yes --root-prefix "$cache/mamba" --prefix "$(rustc --print sysroot)" \
        --override-channels --channel conda-forge \
        "rust-std-$arm_target=$(rustc --version | cut -d ' ' -f 2)"
}

step_arm() (
    use_arm
    # The emulator logs each instruction when it first meets it.
    export QEMU_LOG=in_asm QEMU_LOG_FILENAME
    QEMU_LOG_FILENAME=$(mktemp)
    trap 'rm -f "$QEMU_LOG_FILENAME"' EXIT
    local tests=(cargo test --locked --target "$arm_target" --package situ-cpu --package situ-conformance)
    # The model checker finds the same on any processor.
    "${tests[@]}" --test cpu -- --skip door::
    local count
    count=$(grep -cE 'fmla +v[0-9]+\.4s' "$QEMU_LOG_FILENAME") ||
        fail "the CPU's tests ran no NEON multiply-add"
    echo "the CPU's tests ran $count distinct NEON multiply-adds"
    QEMU_CPU=cortex-a76 "${tests[@]}" --test cpu quant
    # By its encoding, since not every qemu knows its name.
    grep -qE ': +4e[89][0-9a-f]9[4-7][0-9a-f]{2} ' "$QEMU_LOG_FILENAME" ||
        fail "a core with sdot did not use it"
    unset QEMU_LOG
    "${tests[@]}" --test neon
)
