//! The library's place in `LD_PRELOAD`, and the programs that must be started without it.

use super::executable::{LOADERS, Linkage};
use crate::proc::environment::Environment;
use crate::text::{Any, Text, file_name, is_among};

pub const VARIABLE: &str = "LD_PRELOAD";

pub fn entries(environment: &dyn Environment) -> impl Iterator<Item = &[u8]> {
    let list = environment.get(VARIABLE).unwrap_or_default();
    list.split(|byte| matches!(byte, b' ' | b':')).filter(|entry| !entry.is_empty())
}

/// Whether it lists a file with the name of the one at `library`.
pub fn has(environment: &dyn Environment, library: &[u8]) -> bool {
    entries(environment).any(|entry| file_name(entry) == file_name(library))
}

/// Whether the loader will look where it found `library`. Another path may be meant for a root that is yet to come.
pub fn leads_to(environment: &dyn Environment, library: &[u8]) -> bool {
    let is_looked_up = |entry: &[u8]| !entry.contains(&b'/') || entry.contains(&b'$');
    entries(environment).any(|it| it == library || (file_name(it) == file_name(library) && is_looked_up(it)))
}

/// Appends the entries but the library's.
pub fn push_others<const N: usize>(environment: &dyn Environment, library: &[u8], to: &mut Text<N>) -> Option<()> {
    let others = entries(environment).filter(|entry| file_name(entry) != file_name(library));
    others.enumerate().try_for_each(|(index, entry)| to.push_all(&[if index == 0 { b"" } else { b":" }, entry]))
}

/// Packagers copy whatever `ldd` lists, and the loader of another architecture would complain on stderr.
pub fn is_unwanted(file: &[u8], linkage: Option<Linkage>, environment: &dyn Environment, has_argument: Any) -> bool {
    linkage == Some(Linkage::Foreign)
        || file == b"ldd"
        || environment.has("LD_TRACE_LOADED_OBJECTS")
        || (is_among(LOADERS, file) && has_argument(&|argument| argument == b"--list"))
}
