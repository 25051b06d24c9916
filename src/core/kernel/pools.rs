//! What tamer needs of the system for thread pools that spin.

pub trait PoolControl {}

#[derive(bytemuck::Zeroable)]
pub struct PerThread {}
