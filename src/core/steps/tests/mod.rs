//! The steps, run against a fake kernel.

mod calls;
mod fake;
mod jobs;
mod pools;
mod random_runs;
