name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Lint and every test, with the compilers, drivers and browser that some of them need.
  debian:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  # The install that readers make, and the part of the tests that depends on the system.
  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install ".[lab]" pytest pytest-xdist
      - run: intrinlab lab --copy-only
      - run: python -m pytest -n auto -p no:faulthandler @tests/systems/windows.txt
      - run: python -m pytest -n auto tests/lessons
