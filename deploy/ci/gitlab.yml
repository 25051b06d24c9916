# Copy this file into a repository, and `include` it. A job that `extends: .tamer` then runs its script with tamer.
# The variable RELEASE_OF_TAMER is the URL of a release's tarball, up to "-x86_64.tar.gz".
.tamer:
  before_script:
    - |
      tamer_folder=$(mktemp -d) tamer_url=$RELEASE_OF_TAMER-$(uname -m).tar.gz
      chmod 755 "$tamer_folder"
      if { curl -fsSL "$tamer_url" || wget -qO- "$tamer_url"; } | tar -xz --strip-components 1 -C "$tamer_folder"; then
        export PATH="$tamer_folder/bin:$PATH"
        export LD_PRELOAD="$tamer_folder/lib/tamer/libtamer.so${LD_PRELOAD:+:$LD_PRELOAD}"
        # This keeps the library in the commands of tox, which clears their environment.
        export TAMER_FOLLOW="${TAMER_FOLLOW:-on}"
      else
        echo "Cannot fetch $tamer_url, so the job runs without tamer" >&2
      fi
