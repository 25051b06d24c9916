//! The real system, for thread pools that spin.

impl tamer_core::kernel::pools::PoolControl for crate::files::Linux {}
