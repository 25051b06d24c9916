//! The fake system for thread pools that spin, and their tests.

#[derive(Default)]
pub struct World {}

impl crate::kernel::pools::PoolControl for super::fake::Fake {}
