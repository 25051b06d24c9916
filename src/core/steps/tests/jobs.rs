//! The fake system for a build's jobs, and their tests.

#[derive(Default)]
pub struct World {}

impl crate::kernel::jobs::JobControl for super::fake::Fake {}
