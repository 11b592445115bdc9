# Reviews every Rust file on four machines, and joins the results. Set the repository variable
# SUBAGENT_GIT to the address that you cloned subagent from, and the secret ANTHROPIC_API_KEY.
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
      - shell: bash
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHARD: ${{ matrix.shard }}
        # Each shard has a budget of its own.
        run: |
          git ls-files '*.rs' | subagent parallel --agent reviewer --file - --template "Review {item}" \
            --read-only --shard "$SHARD/4" --max-cost 1.25 --format json > "shard-$SHARD.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json

  merge:
    needs: review
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - run: cargo install --locked --git "$SOURCE" subagent
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: subagent runs merge shard-*.json --summary "$GITHUB_STEP_SUMMARY" > /dev/null
