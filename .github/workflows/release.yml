name: Release

# A tag such as v0.2.0 makes a draft release with the binaries. A manual run only builds them.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.100.1

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest available Linux runner, since a binary needs its builder's glibc.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo install --locked --path . --target "$TARGET" --root installed
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$(installed/bin/cyclopsctl --version)" = "cyclopsctl ${GITHUB_REF_NAME#v}"
      - run: installed/bin/cyclopsctl demo
      - name: Pack
        run: |
          name=cyclopsctl-$TARGET
          mkdir "$name" dist
          cp installed/bin/* README.md LICENSE CHANGELOG.md "$name"
          if [[ $RUNNER_OS == Windows ]]; then
            7z a "dist/$name.zip" "$name"
          else
            tar -czf "dist/$name.tar.gz" "$name"
          fi
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum cyclopsctl-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes cyclopsctl-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
