# Reviews each pull request, and fails on a blocker. Replace OWNER with the account that has published
# subagent, and set the secret ANTHROPIC_API_KEY.
name: Review

on: pull_request

permissions:
  contents: read

jobs:
  review:
    # A pull request from a fork or from Dependabot gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-24.04
    steps:
      # This is the pull request merged into the base branch, which is therefore HEAD^.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      # GitHub keeps the cache that this job saves for this pull request alone.
      - uses: OWNER/subagent@v0.1.0
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          run: |
            # A pull request can edit its own reviewer and config, so both come from the base branch.
            rm -rf .subagent
            if git cat-file -e HEAD^:.subagent 2>/dev/null; then git archive HEAD^ .subagent | tar -x; fi
            mkdir -p .subagent/agents
            # So do the rules: `--scope global` leaves out the checkout's, and takes those of SUBAGENT_HOME.
            SUBAGENT_HOME=$(mktemp -d) && export SUBAGENT_HOME
            git archive --prefix base/ HEAD^ | tar -x -C "$SUBAGENT_HOME"
            echo '@base/AGENTS.md @base/CLAUDE.md @base/.claude/CLAUDE.md' > "$SUBAGENT_HOME/AGENTS.md"
            git diff HEAD^ HEAD | subagent chain review \
              --scope global --agents-dir .subagent/agents --backend api --cache \
              --read-only --sandbox --skip-empty --max-cost 2 --summary "$GITHUB_STEP_SUMMARY" > /dev/null
