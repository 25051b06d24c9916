//! The arguments and the environment for `exec`.
//!
//! Amended lists may be far larger than the stack, so they are mapped. A `vfork` child that succeeds leaves that
//! mapping in its parent's memory, so it notes it in the thread's words, and the parent unmaps it.

use crate::environment::{List, Variables, strings};
use crate::memory::{Mapping, WRITABLE};
use crate::thread_local::with_words;
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use rustix::process::{Resource, getrlimit};
use tamer_core::proc::environment::Environment;

pub struct Lists {
    own: [List; 2],
    amended: Option<([List; 2], Mapping)>,
}

impl Lists {
    /// # Safety
    /// Both must be valid lists, and stay unchanged while this is used.
    pub unsafe fn new(arguments: List, environment: List) -> Self {
        Self { own: [arguments, environment], amended: None }
    }

    /// The arguments and the environment to use.
    pub fn get(&self) -> [List; 2] {
        self.amended.as_ref().map_or(self.own, |(lists, _)| *lists)
    }

    fn own(&self) -> [impl Iterator<Item = *const c_char> + Clone + use<>; 2] {
        // SAFETY: `new`'s caller vouches for them.
        self.own.map(|list| unsafe { strings(list) })
    }
}

fn each(all: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    all.split_inclusive(|&byte| byte == 0).filter(|string| string.ends_with(b"\0"))
}

fn name(entry: &[u8]) -> Option<&[u8]> {
    entry.split(|byte| b"=\0".contains(byte)).next()
}

/// Whether lists of this many bytes fit `ARG_MAX`, with the path. Before glibc 2.24, `posix_spawn` would not say.
fn kernel_takes(bytes: usize) -> bool {
    let quarter_of_stack = || getrlimit(Resource::Stack).current.map_or(usize::MAX, |stack| stack as usize / 4);
    let bytes = bytes + libc::PATH_MAX as usize;
    bytes <= 128 << 10 || bytes <= quarter_of_stack().min(6 << 20)
}

impl tamer_core::kernel::Lists for Lists {
    fn argument(&self, index: usize) -> Option<&[u8]> {
        let [mut arguments, _] = self.own();
        // SAFETY: it is a string of the list.
        arguments.nth(index).map(|argument| unsafe { CStr::from_ptr(argument) }.to_bytes())
    }

    fn with_environment<T>(&self, look: impl FnOnce(&dyn Environment) -> T) -> T {
        let [_, environment] = self.own;
        // SAFETY: `new`'s caller vouches for it.
        look(&unsafe { Variables::new(environment) })
    }

    #[inline(never)]
    fn amend(&mut self, arguments: &[u8], variables: &[u8]) {
        self.revert();
        let [own_arguments, own_variables] = self.own();
        let slots = own_arguments.clone().chain(own_variables.clone()).count()
            + each(arguments).chain(each(variables)).count()
            + 2;
        // SAFETY: each is a string of a list.
        let text = own_arguments
            .clone()
            .chain(own_variables.clone())
            .map(|it| unsafe { CStr::from_ptr(it) }.count_bytes() + 1);
        let size = slots * size_of::<List>() + arguments.len() + variables.len();
        if !kernel_takes(size + text.sum::<usize>()) {
            return;
        }
        let Ok(mapping) = Mapping::new(size, WRITABLE) else {
            return;
        };
        // SAFETY: the mapping is aligned, zeroed and ours alone, and holds just these three, one after the other.
        let (pointers, arguments, variables) = unsafe {
            let pointers = mapping.start.cast::<*const c_char>();
            let copy = |from: &[u8], to: *mut u8| {
                to.copy_from_nonoverlapping(from.as_ptr(), from.len());
                core::slice::from_raw_parts(to, from.len())
            };
            let text = pointers.add(slots).cast::<u8>();
            let copies = (copy(arguments, text), copy(variables, text.add(arguments.len())));
            (core::slice::from_raw_parts_mut(pointers, slots), copies.0, copies.1)
        };
        let pointer = |string: &[u8]| string.as_ptr().cast();
        let new_arguments =
            own_arguments.clone().take(1).chain(each(arguments).map(pointer)).chain(own_arguments.skip(1));
        let new_variables = each(variables).filter(|entry| entry.contains(&b'=')).map(pointer);
        let is_kept = |&entry: &*const c_char| {
            // SAFETY: it is a string of the list.
            let old = name(unsafe { CStr::from_ptr(entry) }.to_bytes());
            !each(variables).any(|new| name(new) == old)
        };
        let second = new_arguments.clone().count() + 1;
        let all = new_arguments.chain([core::ptr::null()]).chain(own_variables.filter(is_kept)).chain(new_variables);
        pointers.iter_mut().zip(all).for_each(|(slot, string)| *slot = string);
        let [_, own_environment] = self.own;
        let environment = if variables.is_empty() { own_environment } else { pointers.as_ptr().wrapping_add(second) };
        note_left_behind(Some(&mapping));
        self.amended = Some(([pointers.as_ptr(), environment], mapping));
    }

    fn revert(&mut self) -> bool {
        self.amended.take().inspect(|_| note_left_behind(None)).is_some()
    }
}

impl Drop for Lists {
    fn drop(&mut self) {
        tamer_core::kernel::Lists::revert(self);
    }
}

fn note_left_behind(mapping: Option<&Mapping>) {
    with_words(|words| {
        if words.per_thread.is_in_vfork.load(Relaxed) {
            words.left_behind.store(mapping.map_or(core::ptr::null_mut(), |it| it.start), Relaxed);
            words.left_behind_len.store(mapping.map_or(0, |it| it.len), Relaxed);
        }
    });
}

/// # Safety
/// The thread's `vfork` child must have gone.
pub unsafe fn unmap_what_was_left_behind() {
    with_words(|words| {
        let start = words.left_behind.swap(core::ptr::null_mut(), Relaxed);
        if !start.is_null() {
            drop(Mapping { start, len: words.left_behind_len.load(Relaxed) });
        }
    });
}
