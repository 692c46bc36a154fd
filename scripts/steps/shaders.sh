# Compiles every shader for DX12 and Metal, with the nearest compilers that Linux has. Sourced by scripts/test.

# compile_hlsl FILE...
compile_hlsl() {
    local file log status=0
    for file; do
        log=$(sed -E -f shaders/tests/for_glslang.sed "$file" |
            glslangValidator --stdin -D -V -Od -S comp -e main --target-env vulkan1.1 \
                --hlsl-enable-16bit-types -o /dev/null) && continue
        echo "$file: $log" >&2
        status=1
    done
    return $status
}

# compile_msl FILE...
compile_msl() {
    clang++ -x c++ -std=c++20 --target=arm64-apple-macos -fsyntax-only -nostdinc \
        -isystem shaders/tests/metal -Xclang -cl-single-precision-constant \
        -flax-vector-conversions=none -w "$@"
}

step_shaders() (
    have glslangValidator || apt_install glslang-tools
    have clang++ || apt_install clang
    use_mpi
    # This test writes the files. The selection is that of `tests`, so nothing is built again.
    cargo test --quiet --locked --workspace --features situ-tests/mpi --test translate every_variant
    export -f compile_hlsl compile_msl
    local language files passed=true
    for language in hlsl msl; do
        files=("${CARGO_TARGET_DIR:-target}"/tmp/shaders/*."$language")
        echo "compiling ${#files[@]} files of $language"
        printf '%s\0' "${files[@]}" |
            xargs -0 -n 50 -P "$(nproc)" bash -c "compile_$language \"\$@\"" - || passed=false
    done
    $passed || fail "a shader does not compile; see above"
)
