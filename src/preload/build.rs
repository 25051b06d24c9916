//! Linker flags for the library, most of them to cut its cost at every process start.

use std::env;
use std::process::{Command, Stdio};

fn main() {
    // A dlclose must not unmap hooks, and a lazily bound call would put 2 KiB of saved registers on a small stack.
    link_with("-Wl,-z,nodelete,-z,now");
    // The C start files look up four symbols that nothing here uses.
    link_with("-nostartfiles");
    // Otherwise lld starts a segment anywhere in a page, and the same data may dirty one more.
    ["-Wl,-z,separate-loadable-segments"].into_iter().filter(|flag| linker_takes(flag)).for_each(link_with);
    // Each segment is an mmap call and a page fault, so code and constants share one. Linkers differ on the flag.
    link_with(Some("-Wl,--no-rosegment").filter(|flag| linker_takes(flag)).unwrap_or("-Wl,-z,noseparate-code"));
    let hot_code = format!("-T{}/hot.ld", env!("CARGO_MANIFEST_DIR"));
    Some(&*hot_code).filter(|flag| linker_takes(flag)).inspect(|flag| link_with(flag));
}

fn link_with(flag: &str) {
    println!("cargo::rustc-cdylib-link-arg={flag}");
}

fn linker_takes(flag: &str) -> bool {
    let variable = |name| env::var(name).unwrap_or_default();
    Command::new(variable("RUSTC"))
        .args(["-", "--crate-type=cdylib", "--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")])
        .arg(format!("-Clink-arg={flag}"))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .stdin(Stdio::null())
        .output()
        .is_ok_and(|output| output.status.success())
}
