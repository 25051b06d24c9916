//! The one state of a process, and the steps of each kind of call.
//!
//! A step reads limits, asks `policy`, has the real function called, and logs, in that order. The real function
//! comes as a closure and all else through [`crate::kernel::Kernel`], so the same steps run against a fake.

pub mod arenas;
mod binding;
mod call;
pub mod count;
pub mod current_cpu;
pub mod descriptors;
pub mod files;
mod hand_on;
pub mod life;
pub mod load;
mod logger;
pub mod masks;
pub mod memory;
pub mod mpi;
mod pass;
pub mod pins;
pub mod queue;
mod refusals;
pub mod runtime_pins;
pub mod shell;
pub mod start;
mod state;
pub mod tasks;
mod tools;
pub mod watch;
mod writer;

#[cfg(test)]
pub(crate) mod tests;

pub use call::Call;
pub use pass::Pass;
pub use state::State;
pub use writer::Writer;
