//! What tamer needs of the system for a build's jobs.

pub trait JobControl {}

#[derive(bytemuck::Zeroable)]
pub struct PerThread {}
