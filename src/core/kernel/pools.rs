//! What tamer needs of the system for thread pools that spin.

use bytemuck::Zeroable;
use core::ops::Range;
use core::sync::atomic::AtomicBool;

/// How many functions can be redirected in one process. Each has a stub of its own, known by its number.
pub const STUBS: usize = 256;

pub trait PoolControl {
    /// Memory of which a forked child gets a copy. It is never unmapped.
    fn private<T: Zeroable + Sync>(&self) -> Option<&'static T>;

    /// A steady clock that is good to a few milliseconds, and cheap enough for every call to BLAS.
    fn milliseconds(&self) -> u64;

    /// Lets other threads run, while this one still counts as running.
    fn give_way(&self);
}

#[derive(Zeroable)]
pub struct PerThread {
    /// The thread has told LLVM's or Intel's OpenMP the size of its next team.
    pub has_sized_team: AtomicBool,
}

/// A program or library, seen while the loader is running constructors.
pub trait Library {
    /// Empty for the program itself.
    fn file_name(&self) -> &[u8];

    /// Addresses among which all its code lies.
    fn span(&self) -> Range<usize>;

    /// The code of a function that it exports.
    fn function(&self, name: &str) -> Option<Range<usize>>;

    /// The address of an `int` that it exports.
    fn integer(&self, name: &str) -> Option<usize>;

    fn imports(&self, name: &str) -> bool;

    /// This one among them.
    fn for_each_loaded(&self, visit: &mut dyn FnMut(&Self));

    /// Sends every call of these functions to the stub that `stub_of` gives for the function's address: from code that
    /// is loaded already or later, and through `dlsym`. `None` if some calls may still go straight to them.
    fn redirect_exports<'a>(
        &self,
        names: impl Iterator<Item = &'a str> + Clone,
        stub_of: &dyn Fn(usize) -> Option<usize>,
    ) -> Option<()>;

    /// Sends this library's own calls of one of libc's functions to the stub that `stub_for` gives for its address.
    fn redirect_import(&self, name: &str, stub_for: &mut dyn FnMut(usize) -> Option<usize>) -> Option<()>;
}

/// The variables of an OpenBLAS that has threads of its own.
pub trait Blas {
    /// How many threads its next call may use.
    fn size(&self) -> usize;

    /// False if the size was not `old`.
    fn resize(&self, old: usize, new: usize) -> bool;

    /// How many threads it has, or will make.
    fn capacity(&self) -> usize;

    /// It ends them at each fork.
    fn has_threads(&self) -> bool;
}

/// An OpenMP runtime, as the calling thread sees it.
pub trait OpenMp {
    /// The size of a team that is given none.
    fn size(&self) -> usize;

    fn resize(&self, new: usize);

    fn is_in_team(&self) -> bool;
}
