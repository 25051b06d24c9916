# shellcheck shell=sh
# For cases that follow docs/rollout.md: unpacks the release's tarball, puts its command first in PATH, and sets $files.
prefix=$(mktemp -d -p "$PWD") && chmod 755 "$prefix"
tar -xf "$SOURCE"/dist/*-x86_64.tar.gz -C "$prefix" --strip-components 1
PATH=$prefix/bin:$PATH

# paste_in HEADING PART: runs that part of the manual in this shell.
paste_in() { pasted=$(./recipe "$@") && eval "$pasted"; }

paste_in 'The files' 1
