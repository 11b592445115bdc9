name: subagent
description: Installs a release of subagent, runs your commands with it, and keeps its cache between jobs

inputs:
  # A composite action has no step at the job's end, and actions/cache saves only after a success.
  # A job that fails has paid for answers too, so the commands run in here.
  run:
    description: Commands for bash, after which the cache is saved even if they fail. Without any, nothing is saved
    default: ""
  version:
    description: The release's tag, or latest. The default is the tag after this action's @, or else latest
    default: ""
  repository:
    description: The public repository that has the release. The default is this action's own
    default: ""
  cache:
    description: true to restore and save ~/.cache/subagent, restore to leave the saving out, or false
    default: "true"
  cache-key:
    description: Jobs with the same key share a cache
    default: ${{ github.job }}

runs:
  using: composite
  steps:
    - name: Install subagent
      id: install
      shell: bash
      env:
        REPOSITORY: ${{ inputs.repository || github.action_repository || github.repository }}
        VERSION: ${{ inputs.version }}
        ACTION_REF: ${{ github.action_ref }}
        CACHE: ${{ inputs.cache }}
      run: |
        case $CACHE in
        true | restore) echo "SUBAGENT_CACHE_DIR=$HOME/.cache/subagent" >>"$GITHUB_ENV" ;;
        false) ;;
        *) echo "error: the input cache must be true, restore or false" >&2 && exit 2 ;;
        esac
        # These events write to the default branch's cache, even for a stranger's pull request.
        case $CACHE,$GITHUB_EVENT_NAME in
        *,pull_request_target | *,workflow_run | *,issue_comment) ;;
        true,*) echo "save=$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT-$RANDOM$RANDOM" >>"$GITHUB_OUTPUT" ;;
        esac
        [[ -n $VERSION || ! $ACTION_REF =~ ^v[0-9]+\.[0-9]+\.[0-9] ]] || VERSION=$ACTION_REF
        case ${VERSION:-latest} in
        latest) release=latest/download ;;
        *) release=download/v${VERSION#v} ;;
        esac
        "$GITHUB_ACTION_PATH/scripts/install-release" "$GITHUB_SERVER_URL/$REPOSITORY/releases/$release" "$RUNNER_TEMP/subagent"
        echo "$RUNNER_TEMP/subagent/bin" >>"$GITHUB_PATH"
    - name: Restore the cache
      if: inputs.cache != 'false'
      uses: actions/cache/restore@v4
      with:
        path: ~/.cache/subagent
        key: subagent/${{ inputs.cache-key }}/${{ github.run_id }}
        restore-keys: subagent/${{ inputs.cache-key }}/
    - name: Run
      if: inputs.run != ''
      shell: bash
      env:
        COMMANDS: ${{ inputs.run }}
      run: exec bash -eo pipefail -c "$COMMANDS"
    - name: Save the cache
      if: always() && inputs.run != '' && steps.install.outcome == 'success' && steps.install.outputs.save != ''
      uses: actions/cache/save@v4
      with:
        path: ~/.cache/subagent
        key: subagent/${{ inputs.cache-key }}/${{ steps.install.outputs.save }}
