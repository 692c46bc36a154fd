# The steps that run in a browser. Sourced by scripts/test.

# Firefox 150 lacks some of WebGPU's limits, as Safari 26 does. Its adapter is lavapipe.
use_firefox() {
    use_gpu
    [[ -z ${SITU_TEST_FIREFOX:-} ]] || return 0
    local libraries prefix=$cache/firefox
    libraries=$(PATH=$PATH:/sbin ldconfig -p)
    [[ $libraries == *libgtk-3.so* && $libraries == *libasound.so* && $libraries == *libX11-xcb.so* ]] ||
        apt_install libgtk-3-0 libasound2-dev libx11-xcb1
    export SITU_TEST_FIREFOX=$prefix/bin/FirefoxApp/firefox
    [[ ! -f $prefix/installed ]] || return 0
    conda_install "$prefix" firefox=150
    touch "$prefix/installed"
}

step_wasm() (
    scripts/build-web
    use_cross_targets
    cargo clippy --locked --target wasm32-unknown-unknown --package situ-web \
        --package situ-web-conformance --package situ-web-shader-bench --package situ-example-wasm \
        --features situ-web/full -- -D warnings
    CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER="node $PWD/web/run-rust-test.js" \
        CARGO_PROFILE_DEV_DEBUG=false cargo test --locked --target wasm32-unknown-unknown \
        --package situ-cpu --test wasm
    cd web
    npx oxfmt --check
    npx oxlint --deny-warnings
)

# This step and the next take the package as `wasm` last built it.
step_web() (
    use_chromium
    use_firefox
    use_python
    [[ -d web/build/conformance ]] || scripts/build-web
    use_node web
    cd web
    node --test --test-reporter=spec tests/*.test.js
    SITU_TEST_BROWSER=firefox node --test --test-reporter=spec tests/{corpus,faults,interop,models,parameters,webgpu}.test.js
)

step_playground() (
    use_chromium
    [[ -d web/build/conformance ]] || scripts/build-web
    use_node web web/playground web/bench
    cd web
    npx tsc --project playground
    npx tsc --project bench
    npx vite build playground --logLevel warn
    node --test --test-concurrency=2 --test-reporter=spec playground/tests/*.test.js
    # That the benchmark still runs, with right results from every engine. Its times are ignored.
    node bench/run.js --rounds 1 softmax >/dev/null
)
