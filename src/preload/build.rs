//! Linker flags that cut the library's cost at every process start.

fn main() {
    // Each segment is an mmap call and a page fault, so code and constants share one.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,noseparate-code");
    // A dlclose must not unmap hooks, and a lazily bound call would put 2 KiB of saved registers on a small stack.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-z,now");
    // std asks for libgcc_s, which nothing here unwinds with. Loading it would add a fifth to the start of `true`.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
}
