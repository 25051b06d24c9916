name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    runs-on: ubuntu-24.04
    # podman builds the images, and the check sets a real pids limit.
    container:
      image: rust:1-bookworm
      options: --privileged --cgroupns=host
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version in Cargo.toml
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: git config --global --add safe.directory "$PWD"
      - run: scripts/setup/tests && scripts/setup/release && scripts/setup/publish
      - run: scripts/release
      - name: Install each package, and cure a crash with it
        # On cgroup v2 the rig sets its limits only below a cgroup of this name.
        run: |
          mkdir /sys/fs/cgroup/limited-release
          echo $$ >/sys/fs/cgroup/limited-release/cgroup.procs
          scripts/check-packages
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist, if-no-files-found: error}

  # The AArch64 files were built on x86-64.
  check-aarch64:
    needs: build
    runs-on: ubuntu-24.04-arm
    steps:
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - run: sudo dpkg --install dist/*_arm64.deb
      - run: test "$(tamer run --cpus 1 -- getconf _NPROCESSORS_ONLN)" = 1

  publish:
    needs: [test, build, check-aarch64]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - run: cd dist && sha256sum --check SHA256SUMS
      - name: Push the image
        if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          printenv REGISTRY_PASSWORD | podman login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}"
          scripts/push-image "$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file CHANGELOG.md
