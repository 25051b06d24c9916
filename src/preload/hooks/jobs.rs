//! The hooks for a build's jobs.
