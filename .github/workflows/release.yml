name: Release

on:
  push:
    tags: ["v*"]
  # A rehearsal: it builds everything and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/package release
      - name: Install the archive and the wheel, and rehearse a task with each
        run: |
          scripts/install-release "file://$PWD/release" "$RUNNER_TEMP/archive"
          python3 -m venv "$RUNNER_TEMP/wheel"
          "$RUNNER_TEMP/wheel/bin/pip" install release/*.whl
          for binary in "$RUNNER_TEMP"/{archive,wheel}/bin/subagent; do
            "$binary" run --backend echo --agent scout --check true hello
            [ "$GITHUB_REF_TYPE" != tag ] || [ "$("$binary" --version)" = "subagent ${GITHUB_REF_NAME#v}" ]
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: release

  publish:
    needs: build
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mv -- */*.whl */*.tar.gz .
          cat -- */SHA256SUMS > SHA256SUMS
          sha256sum --check SHA256SUMS
          case $GITHUB_REF_NAME in *-*) early=true ;; *) early=false ;; esac
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes --prerelease="$early" \
            -- *.whl *.tar.gz SHA256SUMS

  try:
    needs: publish
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: ./
        with:
          version: ${{ github.ref_name }}
          cache: false
          run: subagent run --backend echo hello
