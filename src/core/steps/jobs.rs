//! The steps for a build's jobs.
