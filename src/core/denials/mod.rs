//! Calls that a sandbox or a limit denies, and whose errors programs ignore.
//!
//! The result stays the kernel's, and the cause is logged. Only an MPI library is told to do without such a call.

pub mod denial;
pub mod mpi;
pub mod trials;
pub mod watch;
