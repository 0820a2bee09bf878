name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, ubuntu-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo test --locked
      - name: Credential Manager
        if: runner.os == 'Windows'
        run: cargo test --locked --test suite -- --ignored credential_manager
      - name: Start this user's systemd manager
        if: runner.os == 'Linux'
        run: |
          sudo loginctl enable-linger "$USER"
          echo "XDG_RUNTIME_DIR=/run/user/$UID" >> "$GITHUB_ENV"
      - name: Have the real scheduler start doctor's probe
        run: |
          export PATH="$PWD/target/debug:$PATH"
          runner init "$RUNNER_TEMP/probe"
          cd "$RUNNER_TEMP/probe"
          printf 'schedule = "0 9 * * 1-5"\nreport = "alive"\n' > tasks/alive.toml
          runner apply
          runner plan --exit-code
          runner doctor
          runner destroy
