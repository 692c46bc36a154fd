# The steps that run in a browser. Sourced by scripts/test.

step_wasm() (
    scripts/build-web
    use_cross_targets
    cargo clippy --locked --target wasm32-unknown-unknown --package situ-web \
        --package situ-web-conformance --package situ-example-wasm -- -D warnings
    cd web
    npx oxfmt --check
    npx oxlint --deny-warnings
)

# This step and the next take the package as `wasm` last built it.
step_web() (
    use_chromium
    [[ -d web/build/conformance ]] || scripts/build-web
    cd web
    node --test --test-reporter=spec tests/*.test.js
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
