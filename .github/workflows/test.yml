name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  # It skips no case, and no release is made without it. GitHub's own runners lack cgroup v1, so it needs one of yours:
  # Debian 12, run as root, with Rust and micromamba. A stranger's pull request must not run there.
  strict:
    if: github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, x64]
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  # The cases that need cgroup v1 or Debian's tools are skipped here, and counted in the log. With CI set they would fail.
  fast:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      # Ubuntu lets only root make the user namespaces that the tests use.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo loginctl enable-linger "$USER"
      - run: env -u CI XDG_RUNTIME_DIR="/run/user/$UID" scripts/test

  lint:
    runs-on: ubuntu-24.04
    container: rust:1-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: git config --global --add safe.directory "$PWD" && rustup component add clippy rustfmt
      - run: scripts/setup/tests && scripts/setup/lint && scripts/setup/publish
      - run: scripts/lint
      - run: '"${TEST_TOOLS:-/var/tmp/tamer-tools}/packaging/bin/actionlint"'
