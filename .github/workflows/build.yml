name: Test and build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Lint, check types and test
        if: runner.os == 'Linux'
        run: bash .ci/run
      - name: Test
        if: runner.os != 'Linux'
        run: pip install uv && uv run pytest
        shell: bash
      - name: Build the standalone app
        run: uv run --group packaging python packaging/build.py
      - uses: actions/upload-artifact@v7
        with:
          name: wsau-${{ runner.os }}
          path: dist/wsau-*
