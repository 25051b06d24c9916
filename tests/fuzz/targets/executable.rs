//! A file that may be a script or a program. It stands at every path, and claims to be large enough for Go.
#![no_main]

use std::ffi::CStr;
use tamer_core::errno::Errno;
use tamer_core::proc::{Files, Stat};
use tamer_core::start::executable::{Executable, Linkage, ProgramPath};

struct Input<'a>(&'a [u8]);

impl<'a> Files for Input<'a> {
    type File = &'a [u8];

    fn open(&self, _: &CStr) -> Result<&'a [u8], Errno> {
        Ok(self.0)
    }

    fn stat(&self, _: &CStr) -> Option<Stat> {
        Some(Stat { mode: 0o100755, size: 1 << 30, ..Stat::default() })
    }

    fn for_each_name(&self, _: &CStr, visit: &mut dyn FnMut(&[u8])) {
        [b"1", b"2"].into_iter().for_each(|name| visit(name));
    }

    fn with_array<V: bytemuck::Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T> {
        Some(work(&mut (0..len).map(|_| V::zeroed()).collect::<Vec<_>>()))
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(found) = Executable::inspect(&Input(input), &mut ProgramPath::of("/program")) {
        assert!(input.starts_with(b"\x7fELF") && !found.is_script);
        assert!(found.linkage != Linkage::Foreign || found.go.is_none());
    }
});
