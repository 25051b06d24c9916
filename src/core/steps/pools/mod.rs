//! Thread pools that spin divide the CPUs among the workers that are busy.
//!
//! Nobody knows at a fork or an import how many workers will be busy. So as such a library is loaded under a limit, a
//! few of its functions are redirected through stubs (`load`), and its size is decided as those are called.

pub mod blas;
pub mod load;
pub mod openmp;
mod owner;
mod share;

pub use load::entry;
