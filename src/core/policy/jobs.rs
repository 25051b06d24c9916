//! The decisions about a build's jobs.

pub struct Jobs {}

impl Jobs {
    pub const NEW: Self = Self {};

    pub fn after_fork(&self) {}
}
