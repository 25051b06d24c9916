//! The decisions about thread pools that spin.

pub struct Pools {}

impl Pools {
    pub const NEW: Self = Self {};

    pub fn after_fork(&self) {}
}
