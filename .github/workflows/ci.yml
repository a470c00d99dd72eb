name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    # The tests install their servers from Debian's packages, which takes root.
    # The tests of a full disk mount a tmpfs, which takes a privileged container.
    container:
      image: golang:1.26-bookworm
      options: --privileged
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, test-slow, test-race, test-install]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A test builds the last release from the history.
      - uses: actions/setup-node@v4
        if: matrix.target == 'lint'
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2 # It installs MongoDB.
        if: matrix.target != 'lint'
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory '*'
      - run: make ${{ matrix.target }}
