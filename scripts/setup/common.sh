# shellcheck shell=bash
# Shared by the scripts that install tools. Each step is skipped when it has been done.
# Tools go outside the checkout, since some tests run them as another user.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
tools=${TEST_TOOLS:-/var/tmp/tamer-tools}
mkdir -p "$tools/bin"

debian_packages() {
    grep -qv 'install ok installed' <<<"$(dpkg-query -W -f '${Status}\n' "$@" 2>&1)" || return 0
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends "$@" >/dev/null
}

# once NAME COMMAND...: runs the command, unless just that one has already made $tools/NAME.
once() {
    local name=$1 stamp=$tools/$1.done
    shift
    [[ -e $stamp && $(<"$stamp") == "$*" ]] && return
    echo "installing $name" >&2
    rm -rf "${tools:?}/$name"
    "$@"
    echo "$*" >"$stamp"
}

unpack_debian() (
    mkdir "$1" && cd "$1"
    apt-get -qq update
    apt-get -qq -o APT::Sandbox::User=root download "${@:2}"
    for package in ./*.deb; do dpkg-deb --extract "$package" . && rm "$package"; done
)

# debian_files NAME PACKAGE...: unpacks the packages without installing them, so that no service of theirs starts.
debian_files() { once "$1" unpack_debian "$tools/$1" "${@:2}"; }

make_venv() { /usr/bin/python3 -m venv "$1" && "$1/bin/pip" -q install --no-compile "${@:2}"; }

# python_env NAME PACKAGE...
python_env() { once "$1" make_venv "$tools/$1" "${@:2}"; }

# conda_env NAME PACKAGE...
conda_env() {
    command -v micromamba >/dev/null || {
        echo "micromamba is needed: see https://mamba.readthedocs.io" >&2
        exit 1
    }
    once "$1" micromamba create -q -y -p "$tools/$1" -c conda-forge "${@:2}"
}

# install_openblas N THREADS: release 0.3.N.
install_openblas() { conda_env "openblas-$1-$2" "libopenblas=0.3.$1=$2*"; }

openblas_releases() { sed -n 's/^const TESTED_RELEASES.*= \[\(.*\)\];/\1/p' "$root/src/core/workers/known.rs" | tr -d ,; }

install_torch() { conda_env torch python=3.12 'pytorch=*=cpu_mkl*' numpy threadpoolctl; }

build_limited() {
    gcc -O2 -Wall -Wextra -Werror -o "$tools/bin/limited.new" "$root/tests/rig/limited.c" -l:libseccomp.so.2
    mv "$tools/bin/limited.new" "$tools/bin/limited"
}
