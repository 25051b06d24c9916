//! The steps, run against a fake kernel.

mod calls;
mod fake;
mod random_runs;
