//! Who called a hook.

use crate::loader::{Object, global_symbol};
use crate::python::Gil;
use tamer_core::kernel::{Code, Site};
use tamer_core::text::Text;

/// Where a hook will return to. Only an entry point makes one, and none is kept beyond its call.
///
/// Stable Rust can't read it, so each entry point copies it into the first floating-point argument register. No hooked
/// function uses that, so the integer arguments stay where they are, however many, and the entry ends in a plain jump.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ReturnAddress(f64);

impl ReturnAddress {
    /// # Safety
    /// `address` must be one that this thread has yet to return to.
    pub unsafe fn from_address(address: usize) -> Self {
        Self(f64::from_bits(address as u64))
    }
}

impl Site for ReturnAddress {
    type Code = Object;

    fn address(self) -> usize {
        self.0.to_bits() as usize
    }

    fn code(self, may_open_files: bool) -> Option<Object> {
        // SAFETY: this thread will return to that code, so it stays loaded.
        unsafe { Object::running_at(self.address(), may_open_files) }
    }
}

impl Code for Object {
    type Gil = Gil;

    fn name(&self) -> &Text<64> {
        &self.name
    }

    fn defines(&self, function: &str) -> bool {
        self.function(function).is_some()
    }

    fn held_gil(&self, look_everywhere: bool) -> Option<Gil> {
        Gil::held(&|name| if look_everywhere { global_symbol(name) } else { self.function(name) })
    }

    fn python_module(&self, depth: usize) -> Option<Text<32>> {
        crate::python::module(&|name| self.function(name), depth)
    }
}
