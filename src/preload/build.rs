//! Linker flags for the library, most of them to cut its cost at every process start.

use std::env;
use std::process::{Command, Stdio};

fn main() {
    // A dlclose must not unmap hooks, and a lazily bound call would put 2 KiB of saved registers on a small stack.
    link_with("-Wl,-z,nodelete,-z,now");
    // The C start files look up four symbols that nothing here uses.
    link_with("-nostartfiles");
    let layout = format!("-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
    if linker_takes(&layout) {
        link_with(&layout);
    }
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
