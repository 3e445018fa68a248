# This workflow passes actionlint, but it has not yet been run on GitHub.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: dtolnay/rust-toolchain@1.100.0
        with:
          components: clippy, rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: bash .ci/run
        env:
          # The reference data are not ours to ship, so the tests that need them skip here.
          CONDIST_REQUIRE_SHARED: ""

  lowest-dependencies:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: dtolnay/rust-toolchain@1.100.0
      - run: pip install uv
      - run: uv pip install --system --resolution lowest-direct --extra test -r pyproject.toml .
      - run: pytest

  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
        # The stable ABI does not cover free-threaded Python 3.14, so that needs its own wheel.
        free-threaded: [false, true]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          freethreaded: ${{ matrix.free-threaded }}
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist ${{ matrix.free-threaded && '-i python3.14t' || '' }}
          rust-toolchain: "1.100.0"
          manylinux: auto
      - run: pip install dist/*.whl
      - run: python examples/quickstart.py
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}${{ matrix.free-threaded && '-free-threaded' || '' }}
          path: dist

  source-distribution:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: dtolnay/rust-toolchain@1.100.0
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - run: pip install dist/*.tar.gz
      - run: python examples/quickstart.py
      - uses: actions/upload-artifact@v7
        with:
          name: source-distribution
          path: dist

  benchmarks:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: dtolnay/rust-toolchain@1.100.0
      - uses: Swatinem/rust-cache@v2
      - run: cargo bench | tee cargo-bench.txt
      - uses: actions/upload-artifact@v7
        with:
          name: benchmarks-${{ github.sha }}
          path: |
            cargo-bench.txt
            target/criterion
          retention-days: 90
