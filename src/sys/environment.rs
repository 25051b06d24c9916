//! C's arrays of `NAME=VALUE`.

use crate::process::keeping_errno;
use core::ffi::{CStr, c_char};
use tamer_core::proc::environment::{Environment, value_among};

/// An array of strings that ends with a null. The kernel takes a null array for an empty one.
pub type List = *const *const c_char;

unsafe extern "C" {
    static mut environ: List;
}

pub fn current() -> List {
    // SAFETY: it is copied, as `getenv` does. Whoever calls `setenv` answers for other threads.
    unsafe { environ }
}

/// # Safety
/// `list` must be a valid one, and stay unchanged while the result is used.
pub unsafe fn strings(list: List) -> impl Iterator<Item = *const c_char> + Clone {
    // SAFETY: no entry past the null is read.
    (0..)
        .map_while(move |index| (!list.is_null()).then(|| unsafe { list.add(index).read() }).filter(|it| !it.is_null()))
}

pub struct Variables {
    list: List,
    /// A bit for the first two bytes of each. Every process looks for some thirty names, and has hardly any of them.
    starts: [u64; 4],
}

fn start_bit([first, second]: [u8; 2]) -> (usize, u64) {
    let bit = first.wrapping_mul(37).wrapping_add(second);
    (usize::from(bit / 64), 1 << (bit % 64))
}

impl Variables {
    /// # Safety
    /// `list` must be a valid one, and stay unchanged while this is used.
    pub unsafe fn new(list: List) -> Self {
        let mut variables = Self { list, starts: [0; _] };
        for (word, bit) in variables.entries().map(|(start, _)| start_bit(start)) {
            variables.starts.get_mut(word).into_iter().for_each(|word| *word |= bit);
        }
        variables
    }

    /// Those that are not empty, with their first two bytes.
    fn entries(&self) -> impl Iterator<Item = ([u8; 2], *const c_char)> + use<> {
        // SAFETY: `new`'s caller vouches for the list, and a string that is not empty has a second byte.
        unsafe {
            strings(self.list).filter(|entry| entry.read() != 0).map(|entry| (entry.cast::<[u8; 2]>().read(), entry))
        }
    }

    /// Those that have the first two bytes of `name`.
    fn starting_like(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let wanted = name.as_bytes().first_chunk().copied().unwrap_or_default();
        let (word, bit) = start_bit(wanted);
        let list =
            if self.starts.get(word).is_some_and(|word| word & bit != 0) { self.list } else { core::ptr::null() };
        let entries = Self { list, ..*self }.entries().filter(move |&(start, _)| start == wanted);
        // SAFETY: each is a string of the list.
        entries.map(|(_, entry)| unsafe { CStr::from_ptr(entry) }.to_bytes())
    }
}

impl Environment for Variables {
    fn for_each(&self, prefix: &str, visit: &mut dyn FnMut(&[u8])) {
        self.starting_like(prefix).filter(|entry| entry.starts_with(prefix.as_bytes())).for_each(visit);
    }

    fn get(&self, name: &str) -> Option<&[u8]> {
        value_among(self.starting_like(name), name)
    }
}

/// It calls libc's `setenv`: bash exports one that is not ready yet.
///
/// # Safety
/// It allocates, and unless the variable is set already, no other thread may be reading the environment.
pub unsafe fn set(name: &CStr, value: &CStr) {
    // SAFETY: it copies both strings, and the caller answers for the rest.
    keeping_errno(|| unsafe { try_next!("setenv", name.as_ptr(), value.as_ptr(), 1) });
}

/// # Safety
/// No other thread may be reading the environment.
pub unsafe fn unset(name: &CStr) {
    // SAFETY: it only reads the string, and the caller answers for the rest.
    unsafe { try_next!("unsetenv", name.as_ptr()) };
}
