//! The steps, run against a fake kernel.

mod calls;
pub mod fake;
mod random_runs;
