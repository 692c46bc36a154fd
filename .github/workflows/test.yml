# docs/testing.md describes these jobs.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  # The oldest Rust that Situ supports. A newer one's lints cannot fail an old commit.
  RUST: "1.95"
  CARGO_INCREMENTAL: 0

defaults:
  run:
    shell: bash

jobs:
  linux:
    name: Linux (lavapipe)
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup default "$RUST"
      - run: scripts/test

  others:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Windows (WARP), os: windows-2025, backend: dx12 }
          - { name: macOS (Metal), os: macos-15, backend: metal }
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
      SITU_TEST_PYTHON: python
      PYTHONUTF8: 1
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install --requirement scripts/requirements.txt
      - run: rustup default "$RUST"
      - run: cargo test --locked --workspace --no-fail-fast
