# Copy this folder into a repository as .github/actions/tamer.
name: tamer
description: Loads tamer into the later steps of this job
inputs:
  release:
    description: The URL of a release's tarball, up to "-x86_64.tar.gz"
    required: true
  mode:
    description: TAMER_MODE; observe only logs what it would change
    default: 'on'
runs:
  using: composite
  steps:
    - if: runner.os == 'Linux'
      shell: sh
      env:
        RELEASE: ${{ inputs.release }}
        MODE: ${{ inputs.mode }}
      run: |
        folder=$RUNNER_TEMP/tamer url=$RELEASE-$(uname -m).tar.gz
        mkdir -p "$folder"
        if ! { curl -fsSL "$url" || wget -qO- "$url"; } | tar -xz --strip-components 1 -C "$folder"; then
          echo "::warning::Cannot fetch $url, so the job runs without tamer"
          exit 0
        fi
        echo "$folder/bin" >>"$GITHUB_PATH"
        # TAMER_FOLLOW keeps the library in the commands of tox, which clears their environment.
        {
          echo "LD_PRELOAD=$folder/lib/tamer/libtamer.so${LD_PRELOAD:+:$LD_PRELOAD}"
          echo "TAMER_MODE=${TAMER_MODE:-$MODE}"
          echo "TAMER_FOLLOW=${TAMER_FOLLOW:-on}"
        } >>"$GITHUB_ENV"
