name: rowgauge
description: Fails a pull request that makes a database batch job scale worse, and names the statement and the line.

inputs:
  command:
    description: The job, as you always run it. It is split into words, and no shell expands it.
    required: true
  grow:
    description: The development database to grow copies of, as a SQLite path or a URL.
  table:
    description: The table whose rows the size counts.
  migrate:
    description: The command that brings that database to each side's schema.
  build:
    description: The command that builds each side.
  options:
    description: More options of `rowgauge check`, such as `--forecast 5M --budget 512MiB`.
  base:
    description: The commit to compare with. Empty judges the job alone.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  working-directory:
    description: Where the job runs.
    default: .
  fence:
    description: >-
      `required`, or `if-possible` to go on without the fence where the runner refuses it.
      The job must then take its database from DATABASE_URL, and nothing keeps it from the network.
    default: required

runs:
  using: composite
  steps:
    - name: Install rowgauge
      shell: bash
      env:
        RELEASE: ${{ github.server_url }}/${{ github.action_repository }}/releases/download/${{ github.action_ref }}
      run: |
        if command -v rowgauge; then exit; fi
        if curl --fail --silent --location --output "$RUNNER_TEMP/rowgauge.tar.gz" "$RELEASE/rowgauge-$(uname -m)-linux.tar.gz"; then
          tar --extract --gzip --file "$RUNNER_TEMP/rowgauge.tar.gz" --directory "$RUNNER_TEMP"
          echo "$RUNNER_TEMP/rowgauge" >>"$GITHUB_PATH"
        else
          echo "This version of the action has no release, so rowgauge is built from its source."
          cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/rowgauge" --target-dir "$RUNNER_TEMP/rowgauge-build"
          echo "$RUNNER_TEMP/rowgauge/bin" >>"$GITHUB_PATH"
        fi

    - name: Check the job
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ROWGAUGE_INPUT_COMMAND: ${{ inputs.command }}
        ROWGAUGE_INPUT_GROW: ${{ inputs.grow }}
        ROWGAUGE_INPUT_TABLE: ${{ inputs.table }}
        ROWGAUGE_INPUT_MIGRATE: ${{ inputs.migrate }}
        ROWGAUGE_INPUT_BUILD: ${{ inputs.build }}
        ROWGAUGE_INPUT_OPTIONS: ${{ inputs.options }}
        ROWGAUGE_INPUT_BASE: ${{ inputs.base }}
        ROWGAUGE_INPUT_FENCE: ${{ inputs.fence }}
        # In a container, the checkout belongs to another user.
        GIT_CONFIG_COUNT: 1
        GIT_CONFIG_KEY_0: safe.directory
        GIT_CONFIG_VALUE_0: ${{ github.workspace }}
      run: |
        words=(custom)
        add() { if [ -n "$2" ]; then words+=("--$1=$2"); fi; }
        add command "$ROWGAUGE_INPUT_COMMAND"
        add grow "$ROWGAUGE_INPUT_GROW"
        add table "$ROWGAUGE_INPUT_TABLE"
        add migrate "$ROWGAUGE_INPUT_MIGRATE"

        # The first push of a branch has a base of all zeros.
        if [ -n "${ROWGAUGE_INPUT_BASE//0/}" ]; then
          if ! base=$(git rev-parse --verify --quiet --end-of-options "$ROWGAUGE_INPUT_BASE^{commit}"); then
            depth=()
            if [ "$(git rev-parse --is-shallow-repository)" = true ]; then depth=(--depth=1); fi
            git fetch --quiet --no-tags "${depth[@]}" --end-of-options origin "${ROWGAUGE_INPUT_BASE#origin/}"
            base=FETCH_HEAD
          fi
          add against "$base"
          add build "$ROWGAUGE_INPUT_BUILD"
        elif [ -n "$ROWGAUGE_INPUT_BUILD" ]; then
          xargs env <<<"$ROWGAUGE_INPUT_BUILD"
        fi

        has_fence() { unshare --user --map-root-user --net --mount true 2>/dev/null; }
        # Ubuntu refuses user namespaces by default. A hosted runner is thrown away after the job.
        if ! has_fence && [ "${RUNNER_ENVIRONMENT:-}" = github-hosted ]; then
          sudo --non-interactive sysctl --quiet kernel.apparmor_restrict_unprivileged_userns=0 2>/dev/null || true
        fi
        case $ROWGAUGE_INPUT_FENCE in
          required) has_fence || echo "::warning::This runner refuses the fence. See the input 'fence'." ;;
          if-possible) has_fence || words+=(--unfenced --reads-env) ;;
          *) echo "::error::The input 'fence' is 'required' or 'if-possible'." && exit 2 ;;
        esac

        # xargs splits at spaces and honours quotes, and expands nothing.
        xargs --no-run-if-empty printf '%s\0' <<<"$ROWGAUGE_INPUT_OPTIONS" >"$RUNNER_TEMP/rowgauge-options"
        mapfile -d '' options <"$RUNNER_TEMP/rowgauge-options"
        rowgauge check "${words[@]}" "${options[@]}"
