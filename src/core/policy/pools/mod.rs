//! The decisions about thread pools that spin.

pub mod libraries;
pub mod owner;
pub mod share;
pub mod table;

use once_cell::race::OnceRef;
use table::Table;

/// A process that loads no such pool, or that no limit binds, has no table.
pub struct Pools(pub OnceRef<'static, Table>);

impl Pools {
    #[allow(clippy::declare_interior_mutable_const, reason = "it is only ever the first value of a new state")]
    pub const NEW: Self = Self(OnceRef::new());

    pub fn after_fork(&self) {
        self.0.get().inspect(|table| table.after_fork());
    }
}
