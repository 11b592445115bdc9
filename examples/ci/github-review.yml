# Reviews each pull request, and fails on a blocker. Set the repository variable SUBAGENT_GIT to the
# address that you cloned subagent from, and the secret ANTHROPIC_API_KEY.
name: Review

on: pull_request

permissions:
  contents: read

jobs:
  review:
    # A pull request from a fork gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - env:
          SOURCE: ${{ vars.SUBAGENT_GIT }}
        run: cargo install --locked --git "$SOURCE" subagent
      # Whoever can write this cache decides the verdict. It is outside the checkout, and GitHub keeps
      # what this job saves for this pull request alone. Never save it on `pull_request_target`.
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/subagent
          key: subagent-review-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: subagent-review-
      - name: Review the diff
        shell: bash
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          # A pull request can edit its own reviewer and config, so both come from the base branch.
          rm -rf .subagent
          if git cat-file -e "$BASE:.subagent" 2>/dev/null; then git archive "$BASE" .subagent | tar -x; fi
          mkdir -p .subagent/agents
          # So do the rules: `--scope global` leaves out the checkout's, and takes those of SUBAGENT_HOME.
          SUBAGENT_HOME=$(mktemp -d) && export SUBAGENT_HOME
          git archive --prefix base/ "$BASE" | tar -x -C "$SUBAGENT_HOME"
          echo '@base/AGENTS.md @base/CLAUDE.md @base/.claude/CLAUDE.md' > "$SUBAGENT_HOME/AGENTS.md"
          git diff "$BASE...HEAD" | subagent chain review \
            --scope global --agents-dir .subagent/agents --backend api \
            --cache --cache-dir ~/.cache/subagent \
            --read-only --sandbox --skip-empty --max-cost 2 --summary "$GITHUB_STEP_SUMMARY" > /dev/null
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: ~/.cache/subagent
          key: subagent-review-${{ github.run_id }}-${{ github.run_attempt }}
