//! The real system, for a build's jobs.

impl tamer_core::kernel::jobs::JobControl for crate::files::Linux {}
