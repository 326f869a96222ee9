# Copy to .github/workflows/conformance.yml, and set TIEBREAK and BACKEND.
name: Conformance

on: [push, pull_request]

permissions:
  contents: read

env:
  TIEBREAK: git+https://example.com/OWNER/tiebreak.git # Where your copy of Tiebreak is.
  BACKEND: my_kernels # A module with functions named after ops, or a .py file.

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "tiebreak[torch] @ $TIEBREAK" .
      - run: tiebreak run --backend "$BACKEND" --shard "$SHARD" --report report
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        continue-on-error: true # The merge decides, and fails if a shard left no report.
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: report/report.json
          overwrite: true

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "tiebreak @ $TIEBREAK"
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - run: tiebreak report shards/* -o report
      - run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
          overwrite: true
