name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 50
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      # As root, because Ubuntu denies other users the namespaces that bubblewrap needs.
      - run: sudo --preserve-env=MAMBA_EXE .ci/run
