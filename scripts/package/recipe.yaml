# The conda package, for rattler-build. It holds the files of a release's tarball: a library that conda's own compilers
# linked would not load in a container with musl.
context:
  version: ${{ env.get("VERSION") }}

package:
  name: tamer
  version: ${{ version }}

source:
  path: ../../dist/tamer-${{ version }}-${{ "aarch64" if aarch64 else "x86_64" }}.tar.gz

build:
  number: 0
  skip: not linux
  script: cp -R bin lib share "$PREFIX"
  # The command uses the installed library only if that is the same as the copy that it carries.
  dynamic_linking:
    binary_relocation: false

tests:
  - script:
      - test "$(tamer lib)" = "$(realpath "$PREFIX")/lib/tamer/libtamer.so"
      - test "$(tamer run --cpus 1 -- getconf _NPROCESSORS_ONLN)" = 1
      - test -x "$PREFIX/share/tamer/slurm/task-prolog"

about:
  summary: Fits a program's thread pools to its container or batch job
  license: MIT OR Apache-2.0
  license_file: [share/doc/tamer/LICENSE-MIT, share/doc/tamer/LICENSE-APACHE]
