//! The loaders that the C tests run on. All but the first use the released library, from `scripts/release`.

pub struct Platform {
    pub name: &'static str,
    /// Its folder in `target/package`.
    pub release: Option<&'static str>,
    /// Shell text, as is the next.
    pub compiler: &'static str,
    pub emulator: Option<&'static str>,
}

const OLD_GLIBC: &str = r#"root=$TOOLS/$PLATFORM/x86_64-conda-linux-gnu/sysroot
    gcc -nostdinc -isystem "$(gcc -print-file-name=include)" -isystem "$root/usr/include" --sysroot="$root" \
        -B"$root/usr/lib64" -L"$root/lib64" -L"$root/usr/lib64" \
        -Wl,--disable-new-dtags,-rpath,"$root/lib64:$TOOLS/$PLATFORM/lib" \
        -Wl,-dynamic-linker,"$root/lib64/ld-linux-x86-64.so.2""#;

pub static PLATFORMS: [Platform; 5] = [
    Platform { name: "native", release: None, compiler: "gcc", emulator: None },
    Platform { name: "glibc-2.17", release: Some("x86_64"), compiler: OLD_GLIBC, emulator: None },
    Platform { name: "glibc-2.28", release: Some("x86_64"), compiler: OLD_GLIBC, emulator: None },
    Platform { name: "musl", release: Some("x86_64"), compiler: "musl-gcc", emulator: None },
    Platform {
        name: "aarch64",
        release: Some("aarch64"),
        compiler: "aarch64-linux-gnu-gcc",
        emulator: Some("qemu-aarch64 -L /usr/aarch64-linux-gnu"),
    },
];

impl Platform {
    pub fn prefix(&self) -> String {
        self.release.map(|_| format!("{}::", self.name)).unwrap_or_default()
    }
}
