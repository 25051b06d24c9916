//! A pool's workers: the notice that a library has been loaded, and the stubs that a known library's calls are sent to.

use crate::process::{Hook, WORKERS};
use core::arch::naked_asm;
use tamer_core::kernel::Site;
use tamer_core::workers::known::Role;
use tamer_core::workers::{STUBS, load};
use tamer_sys::site::ReturnAddress;
use tamer_sys::workers::{Loaded, controls};

hooks! {
    __gmon_start__() -> () => library_loaded(real());
}

/// glibc's start files have every program and library call this before its constructors, if anything defines it. It is
/// meant for a profiler. No other hook sees a library that is loaded and not yet in use.
unsafe fn library_loaded(Hook { from, .. }: Hook, profiler: &impl Fn()) {
    // SAFETY: the loader is running constructors, and each stub ends in its function.
    if let Some(library) = unsafe { Loaded::starting_at(from.address(), stub) } {
        load::loaded(&WORKERS, &library, || Hook { name: "constructor", from }.call());
    }
    // Nearly no process has one, and its absence is no error.
    tamer_sys::process::keeping_errno(profiler);
}

/// In bytes.
const STUB_SIZE: usize = 16;

fn stub(number: usize) -> usize {
    (stubs as *const ()).addr().next_multiple_of(STUB_SIZE) + number * STUB_SIZE
}

/// Each stub notes its number. Then the argument registers are saved, `enter` is called, and they are put back for a
/// jump to what it gives. So arguments on the stack stay where they are, and the function sees its real caller.
#[unsafe(naked)]
unsafe extern "C" fn stubs() {
    naked_asm!(
        ".set .Lstub, 0",
        ".rept {count}",
        ".balign {size}",
        instructions!(landing_pad),
        per_architecture!("mov r11d, offset .Lstub; jmp 2f", "mov x17, #.Lstub; b 2f"),
        ".set .Lstub, .Lstub + 1",
        ".endr",
        "2:",
        per_architecture!(
            ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi
             push \\register
             .endr
             mov rdi, rsp
             mov esi, r11d
             mov rdx, [rsp + 56]
             call {enter}
             mov r11, rax
             .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
             pop \\register
             .endr
             jmp r11",
            "stp x0, x1, [sp, #-80]!
             stp x2, x3, [sp, #16]
             stp x4, x5, [sp, #32]
             stp x6, x7, [sp, #48]
             stp x8, x30, [sp, #64]
             mov x0, sp
             mov x1, x17
             mov x2, x30
             bl {enter}
             mov x16, x0
             ldp x8, x30, [sp, #64]
             ldp x6, x7, [sp, #48]
             ldp x4, x5, [sp, #32]
             ldp x2, x3, [sp, #16]
             ldp x0, x1, [sp], #80
             br x16"
        ),
        count = const STUBS,
        size = const STUB_SIZE,
        enter = sym enter,
    )
}

/// Gives the function to go on to. None that is redirected takes a floating-point argument.
unsafe extern "C" fn enter(arguments: &mut [usize; 3], stub: usize, return_address: usize) -> usize {
    extern "C" fn give_back(answer: usize) -> usize {
        answer
    }
    let give_back = (give_back as *const ()).addr();
    // A stub is handed out only once its row is there.
    let Some(entry) = WORKERS.entry(stub) else { return give_back };
    let name = match entry.role {
        Role::Get => "thread count",
        Role::Region => "parallel region",
        _ => "BLAS call",
    };
    // SAFETY: the stub's caller has yet to be returned to.
    let hook = Hook { name, from: unsafe { ReturnAddress::from_address(return_address) } };
    let Some(call) = hook.call() else { return entry.real };
    // SAFETY: such a function is about to read an integer at its first argument, whose low half comes first.
    let read = || unsafe { core::ptr::with_exposed_provenance::<u32>(arguments[0]).read_unaligned() } as usize;
    let mut by_value = (entry.role == Role::SumByReference).then(|| [read(), 0, 0]);
    // SAFETY: the addresses were found in the library that is being called or is the caller, or in one that it needs.
    let controls = unsafe { controls(entry.row.addresses.get()) };
    let Some(answer) = entry.enter(&call, controls, by_value.as_mut().unwrap_or(arguments)) else { return entry.real };
    arguments[0] = answer;
    give_back
}
