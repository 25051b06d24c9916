//! The dynamic loader's list of objects, read without its lock.

use crate::elf::{Symbols, Version};
use crate::files::this_process;
use core::ffi::{CStr, c_char, c_int};
use core::num::NonZeroUsize;
pub use once_cell::race::OnceNonZeroUsize;
use tamer_core::text::{Text, file_name, is_among};

/// The public part of `struct link_map`, the same in glibc and musl.
#[repr(C)]
pub(crate) struct LinkMap {
    pub bias: usize,
    name: *const c_char,
    pub dynamic: usize,
    next: *const LinkMap,
}

/// The start of `struct r_debug`, which debuggers read.
#[repr(C)]
struct Debug {
    version: c_int,
    first: *const LinkMap,
}

#[repr(C)]
struct Anchors {
    glibc: *const Debug,
    musl: *const *const Debug,
    own_dynamic: usize,
    /// glibc's: where the kernel put the count of arguments.
    stack_end: *const *const usize,
    /// glibc has it from 2.35.
    find_object: Option<unsafe extern "C" fn(usize, *mut Found) -> c_int>,
}

// Each libc defines one of the first two, and stable Rust has no weak linkage.
core::arch::global_asm!(
    ".weak _r_debug, _dl_debug_addr, _DYNAMIC, __libc_stack_end, _dl_find_object",
    ".hidden tamer_anchors, _DYNAMIC",
    ".globl tamer_anchors",
    ".pushsection .data.rel.ro.tamer_anchors, \"aw\"",
    ".balign 8",
    "tamer_anchors: .quad _r_debug, _dl_debug_addr, _DYNAMIC, __libc_stack_end, _dl_find_object",
    ".popsection",
);

unsafe extern "C" {
    safe static tamer_anchors: Anchors;
}

/// In the order in which symbols are searched.
///
/// The objects that a process starts with come first and are never unloaded, so a walk that ends among them is safe
/// at any time. One that goes on could meet another thread's `dlclose`, so it is made at start-up, while the loader
/// runs constructors, or for a symbol that the program has called and its libc lacks.
pub(crate) fn objects() -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: each pointer is null or the loader's own, which fills them in before any code of ours runs.
    unsafe {
        let debug = tamer_anchors.glibc.as_ref().or_else(|| tamer_anchors.musl.as_ref()?.as_ref());
        core::iter::successors(debug.and_then(|debug| debug.first.as_ref()), |object| object.next.as_ref())
    }
}

impl LinkMap {
    fn path(&self) -> &CStr {
        // SAFETY: the loader keeps the name as long as the object.
        if self.name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.name) } }
    }

    pub fn file_name(&self) -> &[u8] {
        file_name(self.path().to_bytes())
    }

    pub fn find(&self, name: &str, version: Version) -> Option<NonZeroUsize> {
        self.symbols()?.find(name, version)
    }

    pub fn symbols(&self) -> Option<Symbols> {
        // SAFETY: these are the loader's own figures for the object.
        (self.dynamic != 0).then(|| unsafe { Symbols::from_dynamic(self.bias, self.dynamic) })
    }
}

/// # Safety
/// It walks the whole list, so no other thread may be in `dlclose`.
pub unsafe fn is_loaded(wanted: &dyn Fn(&[u8]) -> bool) -> bool {
    objects().any(|object| wanted(object.file_name()))
}

/// The array of variables that the kernel put on the first stack, after the arguments. Null but on glibc.
pub(crate) fn first_environment() -> *const *const c_char {
    // SAFETY: the loader sets the variable before any code of ours runs. The count is followed by that many pointers
    // and a null.
    unsafe { tamer_anchors.stack_end.as_ref().map_or(core::ptr::null(), |count| count.add(count.read() + 2).cast()) }
}

fn from_ours() -> impl Iterator<Item = &'static LinkMap> {
    objects().skip_while(|object| object.dynamic != tamer_anchors.own_dynamic)
}

/// The path that this library was loaded by.
pub(crate) fn own_path() -> &'static CStr {
    from_ours().next().map_or(c"", LinkMap::path)
}

/// As `dlsym(RTLD_NEXT, name)`. Where this library is not in the loader's list, as after `dlmopen`, it is libc's.
pub fn next_function(name: &str, version: Version) -> Option<NonZeroUsize> {
    let mut objects = from_ours();
    match objects.next() {
        Some(_) => objects.find_map(|object| object.find(name, version)),
        None => libc_function(name).filter(|_| version == Version::Default),
    }
}

/// Whether the function that `next_function` finds is libc's, and so keeps libc's contract.
pub fn next_is_libcs(name: &str) -> bool {
    let is_libc = |object: &LinkMap| is_among("libc.so* libc-* libpthread* ld-musl* libc.musl*", object.file_name());
    from_ours().skip(1).find(|object| object.find(name, Version::Default).is_some()).is_none_or(is_libc)
}

/// From the libc that this library is bound to. Before glibc 2.34, that is two files.
#[inline(never)]
pub(crate) fn libc_function(name: &str) -> Option<NonZeroUsize> {
    [libc::getauxval as *const (), libc::pthread_self as *const ()].into_iter().find_map(|function| {
        // SAFETY: this library needs that code, so it stays loaded.
        unsafe { Object::running_at(function.addr(), true) }?.function(name)
    })
}

/// As `dlsym(RTLD_DEFAULT, name)`, for a symbol that the caller's own code refers to.
pub(crate) fn global_symbol(name: &str) -> Option<NonZeroUsize> {
    objects().find_map(|object| object.find(name, Version::Default))
}

/// The address of the function that would be called if tamer were not loaded, found at its first use.
#[repr(transparent)]
pub struct Next(pub OnceNonZeroUsize);

impl Next {
    const MISSING: NonZeroUsize = NonZeroUsize::MIN;

    /// `names` lists the symbol, then any that can stand in for it, with spaces between.
    pub fn get(&self, names: &str) -> Option<NonZeroUsize> {
        Some(self.0.get().unwrap_or_else(|| self.resolve(names))).filter(|&address| address != Self::MISSING)
    }

    #[cold]
    fn resolve(&self, names: &str) -> NonZeroUsize {
        let found = names.split(' ').find_map(|name| next_function(name, Version::Default));
        self.0.get_or_init(|| found.unwrap_or(Self::MISSING))
    }
}

/// Gives the next function of that name, if there is one. Whoever calls it answers for the signature.
#[macro_export]
macro_rules! next {
    ($names:expr, fn($($parameters:tt)*) -> $result:ty) => {{
        // With no `.bss`, these share a page with the start of the state.
        #[unsafe(link_section = ".data")]
        static NEXT: $crate::loader::Next = $crate::loader::Next($crate::loader::OnceNonZeroUsize::new());
        // SAFETY: any address but 0 is a valid function pointer until it is called, which is itself unsafe.
        #[allow(unused_unsafe, reason = "it may be used inside such a block")]
        NEXT.get($names).map(|address| unsafe {
            core::mem::transmute::<usize, unsafe extern "C" fn($($parameters)*) -> $result>(address.get())
        })
    }};
}

/// Calls the next function of that name, whose signature is that of the arguments given. `ENOSYS` where there is none.
macro_rules! try_next {
    (@infer $argument:expr) => { _ };
    ($name:literal $(, $argument:expr)*) => {
        match next!($name, fn($(try_next!(@infer $argument)),*) -> i32) {
            Some(real) => real($($argument),*),
            None => libc::ENOSYS,
        }
    };
}

/// `struct dl_find_object`, with room for its reserved words.
#[repr(C)]
struct Found {
    flags_and_range: [usize; 3],
    object: *const LinkMap,
    rest: [usize; 10],
}

/// The program or library that some running code belongs to.
pub struct Object {
    /// The file's name; it may be empty for the program itself.
    pub name: Text<64>,
    pub symbols: Option<Symbols>,
}

impl Object {
    /// # Safety
    /// `address` must be in code that stays loaded while the result is used.
    #[inline(never)]
    pub(crate) unsafe fn running_at(address: usize, may_open_files: bool) -> Option<Self> {
        let Some(find) = tamer_anchors.find_object else {
            let file = may_open_files.then(|| this_process().file_mapped_at(address))??;
            // SAFETY: code from that file is running.
            let symbols = file.start.and_then(|start| unsafe { Symbols::from_first_page(start) });
            return Some(Self { name: file.name, symbols });
        };
        let mut found = Found { flags_and_range: [0; 3], object: core::ptr::null(), rest: [0; 10] };
        // SAFETY: it fills in the struct, with the link map of an object that stays loaded.
        let object = unsafe { if find(address, &raw mut found) == 0 { found.object.as_ref() } else { None } }?;
        Some(Self { name: Text::tail_of(object.file_name()), symbols: object.symbols() })
    }

    pub fn function(&self, name: &str) -> Option<NonZeroUsize> {
        self.symbols?.find(name, Version::Default)
    }
}
