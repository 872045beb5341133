name: cyclopsctl

on:
  workflow_dispatch:
  schedule:
    - cron: "17 1 * * *"

permissions: {}

concurrency:
  group: cyclopsctl

env:
  BRANCH: cyclopsctl-run-${{ github.run_id }}

jobs:
  find-pull-request:
    runs-on: ubuntu-24.04
    permissions:
      pull-requests: read
    outputs:
      count: ${{ steps.list.outputs.count }}
    steps:
      - id: list
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          count=$(gh pr list --repo "$GITHUB_REPOSITORY" --limit 1000 --json headRefName,isCrossRepository \
            --jq 'map(select((.isCrossRepository | not) and (.headRefName | startswith("cyclopsctl-run-")))) | length')
          echo "count=$count" >> "$GITHUB_OUTPUT"

  run-queue:
    needs: find-pull-request
    if: needs.find-pull-request.outputs.count == '0'
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    permissions:
      contents: read
    outputs:
      has-commits: ${{ steps.bundle.outputs.has-commits }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install cyclopsctl
        env:
          REPOSITORY: ${{ vars.CYCLOPSCTL_REPOSITORY }}
          REVISION: ${{ vars.CYCLOPSCTL_REVISION }}
        run: |
          rustup toolchain install 1.100 --profile minimal
          cargo +1.100 install --locked --git "$REPOSITORY" --rev "$REVISION" cyclopsctl
      # Install the project's dependencies here.
      - name: Run the queue
        env:
          CURSOR_API_KEY: ${{ secrets.CURSOR_API_KEY }}
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git switch --create "$BRANCH"
          cyclopsctl run --profile overnight --max-time 4h || [ "$?" -eq 3 ]
      - name: Bundle the commits and the report
        id: bundle
        if: ${{ !cancelled() }}
        run: |
          [ "$(git rev-list --count "$GITHUB_SHA..$BRANCH")" -gt 0 ] || exit 0
          mkdir "$RUNNER_TEMP/result"
          git bundle create "$RUNNER_TEMP/result/commits.bundle" --branches "^$GITHUB_SHA"
          cyclopsctl report --format markdown > "$RUNNER_TEMP/result/report.md"
          echo 'has-commits=true' >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.bundle.outputs.has-commits }}
        with:
          name: result
          path: ${{ runner.temp }}/result

  open-pull-request:
    needs: run-queue
    if: ${{ !cancelled() && needs.run-queue.outputs.has-commits }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/download-artifact@v8
        with:
          name: result
          path: ${{ runner.temp }}/result
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git fetch "$RUNNER_TEMP/result/commits.bundle" "$BRANCH:$BRANCH"
          git push origin "$BRANCH"
          # GitHub limits a description to 65,536 characters.
          head --bytes 65000 "$RUNNER_TEMP/result/report.md" |
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" \
              --title "Tasks completed on $(date +%F)" --body-file -
