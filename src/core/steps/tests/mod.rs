//! The steps, run against a fake kernel.

mod calls;
pub mod fake;
mod jobs;
mod random_runs;
