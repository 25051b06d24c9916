//! Opening a file, and listing a folder. The variadic `mode` arrives in a register on both architectures, so it is
//! declared outright.

use crate::process::call;
use core::ffi::{CStr, c_char, c_int, c_uint};
use libc::{DIR, FILE, dirent64};
use tamer_core::view::files;
use tamer_core::view::files::Opened as _;
use tamer_core::view::virtual_files::{Candidate, cpu_of_folder};
use tamer_sys::replacement::Opened;
use tamer_sys::site::ReturnAddress;

type Path = *const c_char;

/// Each function, with the one to use where libc lacks it.
macro_rules! opening {
    ($($name:ident $(or $other:ident)?($($folder:ident,)? [$path:ident] $(, $argument:ident: $type:ty)*) -> $result:ty;)*) => {$(
        export!($name);
        unsafe extern "C" fn $name(from: ReturnAddress, $($folder: c_int,)? $path: Path $(, $argument: $type)*) -> $result {
            // SAFETY: these are the caller's own arguments.
            unsafe {
                let handle = real!(stringify!($name $($other)?), $($folder,)? $path $(, $argument)*);
                opened(stringify!($name), from, $path, handle)
            }
        }
    )*};
}

opening! {
    open([path], flags: c_int, mode: c_uint) -> c_int;
    open64 or open([path], flags: c_int, mode: c_uint) -> c_int;
    __open_2 or open([path], flags: c_int) -> c_int;
    __open64_2 or open([path], flags: c_int) -> c_int;
    openat(folder, [path], flags: c_int, mode: c_uint) -> c_int;
    openat64 or openat(folder, [path], flags: c_int, mode: c_uint) -> c_int;
    __openat_2 or openat(folder, [path], flags: c_int) -> c_int;
    __openat64_2 or openat(folder, [path], flags: c_int) -> c_int;
    fopen([path], mode: *const c_char) -> *mut FILE;
    fopen64 or fopen([path], mode: *const c_char) -> *mut FILE;
}

export!(readdir, readdir64);

trait Handle: Copy {
    fn is_open(self) -> bool;

    /// # Safety
    /// It must be open.
    unsafe fn descriptor(self) -> c_int;
}

impl Handle for c_int {
    fn is_open(self) -> bool {
        self >= 0
    }

    unsafe fn descriptor(self) -> c_int {
        self
    }
}

impl Handle for *mut FILE {
    fn is_open(self) -> bool {
        !self.is_null()
    }

    unsafe fn descriptor(self) -> c_int {
        // SAFETY: the stream is open.
        unsafe { libc::fileno(self) }
    }
}

/// # Safety
/// `handle` must be what opening `path` has just given.
#[inline]
unsafe fn opened<H: Handle>(name: &'static str, from: ReturnAddress, path: Path, handle: H) -> H {
    // SAFETY: a path that could be opened is a readable string, and the program has not seen the descriptor yet.
    unsafe {
        if handle.is_open()
            && !path.is_null()
            && let Some(candidate) = Candidate::suggested_by(CStr::from_ptr(path).to_bytes())
            && let (Some(call), descriptor @ 0..) = (call(name, from), handle.descriptor())
        {
            files::swap(&call, candidate, &mut Opened::new(descriptor));
        }
    }
    handle
}

unsafe extern "C" fn readdir(from: ReturnAddress, folder: *mut DIR) -> *mut dirent64 {
    // SAFETY: this is the caller's own argument. Both functions have one layout on these architectures.
    unsafe { next_shown("readdir", from, folder, || real!("readdir", folder)) }
}

unsafe extern "C" fn readdir64(from: ReturnAddress, folder: *mut DIR) -> *mut dirent64 {
    // SAFETY: this is the caller's own argument.
    unsafe { next_shown("readdir64", from, folder, || real!("readdir64 readdir", folder)) }
}

/// # Safety
/// `next` must give null, or the next entry of `folder`, which is open.
#[inline]
unsafe fn next_shown(
    name: &'static str,
    from: ReturnAddress,
    folder: *mut DIR,
    next: impl Fn() -> *mut dirent64,
) -> *mut dirent64 {
    // SAFETY: an entry's name is a string, and the folder's descriptor is only looked at.
    let is_hidden = |entry: *mut dirent64| unsafe {
        let file = (&raw const (*entry).d_name).cast::<c_char>();
        file.read() == b'c' as c_char
            && cpu_of_folder(CStr::from_ptr(file).to_bytes()).zip(call(name, from)).is_some_and(|(cpu, call)| {
                files::hides_folder(&call, cpu, || Opened::new(real!("dirfd", folder)).id_if_read_only())
            })
    };
    loop {
        let entry = next();
        if entry.is_null() || !is_hidden(entry) {
            return entry;
        }
    }
}
