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
mod own_size;
mod peers;
mod seats;
mod share;
pub mod system;
mod table;
mod words;

pub use table::Workers;

#[cfg(test)]
pub(crate) mod tests;
