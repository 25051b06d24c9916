//! Builds the library that the command carries, so that `cargo install` gives a command that works alone.
//!
//! Stable Cargo can't depend on another package's cdylib, so this runs Cargo again. `LIBTAMER` names a library that is
//! built already, as for a release.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=LIBTAMER");
    let library = env::var_os("LIBTAMER").map_or_else(build, PathBuf::from);
    println!("cargo::rustc-env=CARRIED_LIBRARY={}", library.display());
}

fn build() -> PathBuf {
    for input in ["Cargo.lock", "Cargo.toml", "src/core", "src/preload", "src/sys"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let variable = |name| env::var_os(name).expect("Cargo sets this");
    let (folder, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--package", "tamer-preload", "--target"])
        .arg(&target)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER") // clippy
        .status()
        .expect("cannot run Cargo");
    assert!(status.success(), "cannot build libtamer.so");
    folder.join(target).join("release/libtamer.so")
}
