//! Opening a file, going back to its start, and listing a folder.

use crate::process::Hook;
use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use libc::{DIR, FILE, SEEK_SET, dirent64};
use tamer_core::view::files::{self, Opened as _};
use tamer_core::view::virtual_files::{Candidate, cpu_of_folder};
use tamer_sys::process::keeping_errno;
use tamer_sys::replacement::Opened;

type Path = *const c_char;
type Stream = *mut FILE;

// The variadic `mode` arrives in a register on both architectures, so it is declared outright.
hooks! {
    open(path: Path, flags: c_int, mode: c_uint) -> c_int => opening(real(), path);
    open64 or open(path: Path, flags: c_int, mode: c_uint) -> c_int => opening(real(), path);
    __open_2 or open(path: Path, flags: c_int) -> c_int => opening(real(), path);
    __open64_2 or open(path: Path, flags: c_int) -> c_int => opening(real(), path);
    openat(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int => opening(real(), path);
    openat64 or openat(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int => opening(real(), path);
    __openat_2 or openat(folder: c_int, path: Path, flags: c_int) -> c_int => opening(real(), path);
    __openat64_2 or openat(folder: c_int, path: Path, flags: c_int) -> c_int => opening(real(), path);
    fopen(path: Path, mode: *const c_char) -> Stream => opening(real(), path);
    fopen64 or fopen(path: Path, mode: *const c_char) -> Stream => opening(real(), path);

    lseek(file: c_int, to: c_long, whence: c_int) -> c_long => seeking(real(), file, to, whence);
    lseek64 or lseek(file: c_int, to: c_long, whence: c_int) -> c_long => seeking(real(), file, to, whence);
    fseek(file: Stream, to: c_long, whence: c_int) -> c_int => seeking(real(), file, to, whence);
    fseeko(file: Stream, to: c_long, whence: c_int) -> c_int => seeking(real(), file, to, whence);
    fseeko64 or fseeko(file: Stream, to: c_long, whence: c_int) -> c_int => seeking(real(), file, to, whence);
    rewind(file: Stream) -> () => seeking(real(), file, 0, SEEK_SET);
    pread(file: c_int, to: *mut c_void, len: usize, at: c_long) -> isize => seeking(real(), file, at, SEEK_SET);
    pread64 or pread(file: c_int, to: *mut c_void, len: usize, at: c_long) -> isize
        => seeking(real(), file, at, SEEK_SET);

    // Both have one layout on these architectures.
    readdir(folder: *mut DIR) -> *mut dirent64 => next_shown(real(), folder);
    readdir64 or readdir(folder: *mut DIR) -> *mut dirent64 => next_shown(real(), folder);
}

trait Handle: Copy {
    /// Below 0 where the call that gave it has failed, and for a stream in memory.
    ///
    /// # Safety
    /// It must be open, or such a result.
    unsafe fn descriptor(self) -> c_int;
}

impl Handle for c_int {
    unsafe fn descriptor(self) -> c_int {
        self
    }
}

impl Handle for Stream {
    unsafe fn descriptor(self) -> c_int {
        // SAFETY: the stream is open.
        if self.is_null() { -1 } else { keeping_errno(|| unsafe { real!("fileno", self) }) }
    }
}

unsafe fn opening<H: Handle>(hook: Hook, real: &impl Fn() -> H, path: Path) -> H {
    let handle = real();
    // SAFETY: a path that could be opened is a readable string, and the program has not seen the descriptor yet.
    unsafe {
        if let descriptor @ 0.. = handle.descriptor()
            && !path.is_null()
            && let Some(candidate) = Candidate::suggested_by(CStr::from_ptr(path).to_bytes())
            && let Some(call) = hook.call()
        {
            files::swap(&call, candidate, &mut Opened::new(descriptor));
        }
    }
    handle
}

/// A monitor goes back to the start to read `/proc/loadavg` or `/proc/meminfo` anew.
unsafe fn seeking<T>(hook: Hook, real: &impl Fn() -> T, file: impl Handle, offset: c_long, whence: c_int) -> T {
    if (offset, whence) == (0, SEEK_SET) {
        // SAFETY: the program keeps the file open for its own call.
        refresh(hook, unsafe { Opened::new(file.descriptor()) });
    }
    real()
}

#[inline(never)]
fn refresh(hook: Hook, mut opened: Opened) {
    hook.call().inspect(|call| files::refresh(call, &mut opened));
}

unsafe fn next_shown(hook: Hook, real: &impl Fn() -> *mut dirent64, folder: *mut DIR) -> *mut dirent64 {
    // SAFETY: an entry's name is a string, and the folder's descriptor is only looked at.
    let is_hidden = |entry: *mut dirent64| unsafe {
        let file = (&raw const (*entry).d_name).cast::<c_char>();
        file.read() == b'c' as c_char
            && cpu_of_folder(CStr::from_ptr(file).to_bytes()).zip(hook.call()).is_some_and(|(cpu, call)| {
                files::hides_folder(&call, cpu, || Opened::new(real!("dirfd", folder)).id_if_read_only())
            })
    };
    core::iter::repeat_with(real).find(|&entry| entry.is_null() || !is_hidden(entry)).unwrap_or_default()
}
