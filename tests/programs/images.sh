# shellcheck shell=bash
# For cases that need real images: gives podman a store of its own, with these. Each has /count, which prints the CPU count.
#   glibc, musl            for x86-64
#   preloading             glibc, with an LD_PRELOAD of its own
#   arm-glibc, arm-musl    for AArch64; /count starts the emulator, as binfmt_misc would
store=$(mktemp -d -p "$PWD")
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/root"\nrunroot = "/run/%s"\n' "$store" "${store##*/}" >"$store/conf"
export CONTAINERS_STORAGE_CONF=$store/conf

# import_image NAME ROOT [OPTION]...
import_image() { tar -c -C "$2" . | command podman --events-backend none import --quiet "${@:3}" - "$1" >/dev/null; }

# emulated NAME LOADER LIBC COMPILER...
emulated() {
    local root && root=$(./container_root /usr/bin/qemu-aarch64)
    "${@:4}" "$SOURCE/c-tests/cpu_count.c" -o "$root/arm-count"
    cp "$2" "$3" "$root/usr/lib"
    printf '#!/bin/sh\nexec /qemu-aarch64 /arm-count\n' >"$root/count" && chmod +x "$root/count"
    import_image "$1" "$root"
}

mkdir "$store/glibc" "$store/musl" "$store/musl/lib"
gcc "$SOURCE/c-tests/cpu_count.c" -o "$store/count"
root=$(./container_root "$store/count" /usr/bin/printenv)
cp /usr/lib/x86_64-linux-gnu/libm.so.6 "$root/usr/lib"
import_image glibc "$root"
import_image preloading "$root" --change 'ENV LD_PRELOAD=/usr/lib/libm.so.6'
musl-gcc "$SOURCE/c-tests/cpu_count.c" -o "$store/musl/count" && cp /lib/ld-musl-x86_64.so.1 "$store/musl/lib"
import_image musl "$store/musl"
arm=/usr/aarch64-linux-gnu/lib
emulated arm-glibc $arm/ld-linux-aarch64.so.1 $arm/libc.so.6 aarch64-linux-gnu-gcc
arm=$TOOLS/musl-arm64/lib
emulated arm-musl "$arm/ld-musl-aarch64.so.1" "$arm/aarch64-linux-musl/libc.so" \
    "$TOOLS/release/bin/python" -m ziglang cc -target aarch64-linux-musl -dynamic
