# Reviews every Rust file that has changed on four machines, and joins the results. Set the repository
# variable SUBAGENT_GIT to the address that you cloned subagent from, and the secret ANTHROPIC_API_KEY.
# Whoever can write the cache decides its answers, so no job for a pull request may save it.
name: Review all files

on: workflow_dispatch

permissions:
  contents: read

env:
  SOURCE: ${{ vars.SUBAGENT_GIT }}

jobs:
  review:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - run: cargo install --locked --git "$SOURCE" subagent
      - uses: actions/cache/restore@v4
        with:
          path: ~/subagent/cache
          key: subagent-files-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: subagent-files-
      - shell: bash
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHARD: ${{ matrix.shard }}
        # Each shard has a budget of its own.
        run: |
          mkdir -p ~/subagent
          git ls-files '*.rs' | subagent parallel --agent reviewer --file - --template "Review {item}" \
            --sources "{item}" --cache-dir ~/subagent/cache --cache-size 200MB \
            --read-only --shard "$SHARD/4" --max-cost 1.25 --format json > ~/subagent/"shard-$SHARD.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: ~/subagent

  merge:
    needs: review
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - run: cargo install --locked --git "$SOURCE" subagent
      - uses: actions/download-artifact@v5
        with:
          path: ~/subagent
          merge-multiple: true
      # The shards' caches are now one folder.
      - uses: actions/cache/save@v4
        with:
          path: ~/subagent/cache
          key: subagent-files-${{ github.run_id }}-${{ github.run_attempt }}
      - run: subagent runs merge ~/subagent/shard-*.json --summary "$GITHUB_STEP_SUMMARY" > /dev/null
