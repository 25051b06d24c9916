//! `vfork`. Its child runs on the caller's stack, and wrecks any frame of ours. So the entry point keeps nothing there:
//! it asks `before`, calls the real function, asks `after`, and goes round again until it is told to leave.

use crate::process::{Call, Hook};
use core::ffi::c_int;
use core::ops::ControlFlow::{Break, Continue};
use core::sync::atomic::Ordering::Relaxed;
use tamer_core::builds::{self, runner};
use tamer_core::errno::Errno;
use tamer_core::kernel::Site;
use tamer_core::queue::{self, Creation, Tried, Wait, tasks};
use tamer_sys::site::ReturnAddress;
use tamer_sys::thread_local::with_words;
use tamer_sys::{Linux, lists, memory, process};

/// What the entry point does next: an address, and a pid to return there with or one of the two orders.
#[repr(C)]
struct Next(usize, isize);

const CALL: isize = -2;
const JUMP: isize = -3;

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn vfork() {
    // The child leaves by a jump, as libc's does: it shares the parent's shadow stack too.
    core::arch::naked_asm!(
        instructions!(landing_pad),
        instructions!(note_return_address),
        per_architecture!(
            "sub rsp, 8; call {before}
             2: cmp rdx, {CALL}; jne 3f
             call rax; endbr64; mov edi, eax; call {after}; jmp 2b
             3: add rsp, 8; mov rcx, rax; mov eax, edx; cmp rdx, {JUMP}; je 5f
             test eax, eax; jz 4f; mov [rsp], rcx; ret
             4: add rsp, 8
             5: jmp rcx",
            "stp x29, x30, [sp, #-16]!; bl {before}; ldp x29, x30, [sp], #16
             2: cmn x1, #-({CALL}); b.ne 3f
             blr x0; bl {after}; b 2b
             3: mov x16, x0; cmn x1, #-({JUMP}); b.eq 4f
             mov x30, x16; mov w0, w1; ret
             4: br x16"
        ),
        before = sym before, after = sym after, CALL = const CALL, JUMP = const JUMP,
    );
}

fn real(order: isize) -> Next {
    Next(
        tamer_sys::next!("vfork", fn() -> c_int)
            .map_or(crate::entry::missing as *const () as usize, |real| real as usize),
        order,
    )
}

/// The call that `before` has noted.
fn call() -> Option<Call> {
    // SAFETY: `before` kept the bits of its own return address.
    let from = unsafe { ReturnAddress::from_address(with_words(|words| words.vfork_caller.load(Relaxed))) };
    Hook { name: "vfork", from }.call_to_start_a_program()
}

extern "C" fn before(from: ReturnAddress) -> Next {
    let call = Hook { name: "vfork", from }.call_to_start_a_program();
    let Some(call) = call.filter(tasks::enter_vfork) else { return real(JUMP) };
    runner::admit(&call, false);
    with_words(|words| words.vfork_caller.store(from.address(), Relaxed));
    if queue::is_clear(&call) { real(CALL) } else { wait(None) }
}

extern "C" fn after(pid: c_int) -> Next {
    match pid {
        0 => Next(with_words(|words| words.vfork_caller.load(Relaxed)), 0),
        -1 => wait(Some(Tried::refused(process::errno()))),
        _ => {
            own_wait().map(|wait| wait.next(Some(Tried::Made)));
            leave(pid)
        }
    }
}

type OwnWait = Wait<'static, Linux>;

fn own_wait<'a>() -> Option<&'a mut OwnWait> {
    // SAFETY: it is null or from `wait`, and only this thread's one `vfork` uses it.
    unsafe { with_words(|words| words.vfork_wait.load(Relaxed)).cast::<OwnWait>().as_mut() }
}

#[cold]
#[inline(never)]
fn wait(last: Option<Tried>) -> Next {
    #[inline(never)]
    fn join<'a>() -> Option<&'a mut OwnWait> {
        let place = memory::put_aside(Wait::new(call().filter(queue::may_wait)?, Creation::Vfork))?;
        with_words(|words| words.vfork_wait.store(place.cast(), Relaxed));
        own_wait()
    }
    match (own_wait().or_else(join).map(|wait| wait.next(last)), last) {
        (Some(Continue(())), _) | (None, None) => real(CALL),
        (Some(Break(result)), _) => {
            process::set_errno(result.err().unwrap_or(Errno::EAGAIN));
            leave(-1)
        }
        (None, Some(_)) => leave(-1),
    }
}

fn leave(pid: c_int) -> Next {
    let (call, caller) = (call(), with_words(|words| words.vfork_caller.load(Relaxed)));
    let wait = with_words(|words| words.vfork_wait.swap(core::ptr::null_mut(), Relaxed));
    // SAFETY: the child has gone, and the wait is over.
    unsafe {
        lists::unmap_what_was_left_behind();
        if !wait.is_null() {
            memory::discard(wait.cast::<OwnWait>());
        }
    }
    with_words(|words| tasks::leave_vfork(&words.per_thread));
    call.inspect(|call| builds::started(call, pid));
    Next(caller, pid as isize)
}
