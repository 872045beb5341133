# An agent's minor release can change its errors, so test the unpinned releases every day.
name: Latest agents

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.100.1
  AGENT_RELEASES: latest

jobs:
  acp-agents:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: bash .ci/acp-agents
