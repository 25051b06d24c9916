//! The workers of a pool divide its CPUs, for the BLAS and OpenMP threads of the libraries in [`known`].
//!
//! Only those libraries are changed, and only in a worker: other code, and any process outside a pool, sees what it
//! would see under `TAMER_SHARE=tasks`.
//!
//! As a known library is loaded under a limit, [`load`] sends a few of its calls through stubs. Each such call asks
//! [`share`], which now and then finds the other workers ([`peers`]) and judges which of them are busy ([`seats`]).
//! [`blas`] and [`openmp`] then size the library, in the way that its row allows.

mod blas;
pub mod known;
pub mod load;
mod openmp;
mod peers;
mod seats;
mod share;
mod table;

pub use table::Workers;

use bytemuck::{Pod, Zeroable, must_cast};
use core::ffi::c_int;
use core::marker::PhantomData;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};

/// How many functions can be redirected in one process. Each has a stub of its own, known by its number.
pub const STUBS: usize = 256;

/// `at::set_num_threads`.
pub const TORCH_SETTER: &str = "_ZN2at15set_num_threadsEi";

pub trait System: crate::log::System {
    /// A steady clock that is good to a few milliseconds, and cheap enough for every call to BLAS.
    fn coarse_milliseconds(&self) -> u64;
}

/// Takes a function's address, and gives the number of the stub that is to stand for it.
pub type StubFor<'a> = &'a dyn Fn(usize) -> Option<usize>;

/// A program or library, seen while the loader is running constructors. An import's name may end in `*`.
pub trait Library {
    /// Empty for the program itself.
    fn file_name(&self) -> &[u8];

    /// The code of a function that it exports.
    fn function(&self, name: &str) -> Option<Range<usize>>;

    /// The address of an `int` that it exports.
    fn integer(&self, name: &str) -> Option<usize>;

    /// What OpenBLAS's `openblas_get_config`, under this name, gives.
    fn configuration(&self, name: &str) -> Option<&[u8]>;

    /// Calls [`TORCH_SETTER`], if it has that.
    fn set_torch_threads(&self, size: usize);

    fn imports(&self, name: &str) -> bool;

    /// The address that an import leads to. `None` where the loader has yet to choose among several.
    fn import(&self, name: &str) -> Option<usize>;

    /// This one among them.
    fn for_each_loaded(&self, visit: &mut dyn FnMut(&Self));

    /// Sends this library's own calls of a function to a stub. `None` if some may still go straight to it.
    fn redirect_import(&self, name: &str, stub_for: StubFor) -> Option<()>;

    /// Has the loader, and so `dlsym`, give a stub for a function that this library exports, if it does.
    fn redirect_export(&self, name: &str, stub_for: StubFor) -> Option<()>;

    /// The same for the calls that the loader has bound already, to any of its functions that has a stub.
    fn redirect_callers(&self, stub_of: StubFor) -> Option<()>;
}

/// The variables and functions that a library's row names, in that order.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Controls<'a> {
    pub integers: [Option<&'a AtomicI32>; 3],
    pub getter: Option<extern "C" fn() -> c_int>,
    pub setter: Option<extern "C" fn(c_int)>,
}

/// The addresses behind [`Controls`], with 0 for `None`.
pub type Addresses = [usize; 5];

/// A plain value in atomic words. A read that meets a write may be torn, so whoever uses one must hold a lock, or
/// write it before anyone can read it.
#[derive(Zeroable)]
#[zeroable(bound = "")]
pub struct Words<T, const N: usize>([AtomicU64; N], PhantomData<T>);

impl<T: Pod, const N: usize> Words<T, N> {
    pub fn get(&self) -> T {
        must_cast(self.0.each_ref().map(|word| word.load(Relaxed)))
    }

    pub fn set(&self, value: T) {
        self.0.iter().zip(must_cast::<T, [u64; N]>(value)).for_each(|(word, value)| word.store(value, Relaxed));
    }
}

#[cfg(test)]
pub(crate) mod tests;
