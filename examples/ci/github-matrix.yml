# Reviews every Rust file that has changed on four machines, and joins the results. Replace OWNER with
# the account that has published subagent, and set the secret ANTHROPIC_API_KEY.
name: Review all files

on: workflow_dispatch

permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/subagent@v0.1.0
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHARD: ${{ matrix.shard }}
        with:
          # The next job saves the shards' caches as one.
          cache: restore
          cache-key: files
          # Each shard has a budget of its own.
          run: |
            mkdir -p "$SUBAGENT_CACHE_DIR"
            git ls-files '*.rs' | subagent parallel --agent reviewer --file - --template "Review {item}" \
              --sources "{item}" --read-only --shard "$SHARD/4" --max-cost 1.25 \
              --format json > ~/.cache/"shard-$SHARD.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          include-hidden-files: true
          path: |
            ~/.cache/shard-*.json
            ~/.cache/subagent

  merge:
    needs: review
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: ~/.cache
          merge-multiple: true
      - uses: OWNER/subagent@v0.1.0
        with:
          cache-key: files
          run: |
            # Artifacts lose the times of last use, so past this size any answer may be the one to go.
            subagent cache prune --cache-size 200MB
            subagent runs merge ~/.cache/shard-*.json --summary "$GITHUB_STEP_SUMMARY" > /dev/null
