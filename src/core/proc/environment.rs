//! A process's variables, wherever they are kept.

use crate::settings::PREFIX;
use crate::text::{number, split_once};

pub trait Environment {
    /// Visits each `NAME=VALUE` that starts with `prefix`, which has at least two bytes.
    fn for_each(&self, prefix: &str, visit: &mut dyn FnMut(&[u8]));

    /// The variable's value. An empty one is unset.
    fn get(&self, name: &str) -> Option<&[u8]>;
}

/// What `get` gives, from the entries that may be the variable.
pub fn value_among<'a>(mut entries: impl Iterator<Item = &'a [u8]>, name: &str) -> Option<&'a [u8]> {
    entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")).filter(|value| !value.is_empty())
}

impl<T: AsRef<[u8]>> Environment for &[T] {
    fn for_each(&self, prefix: &str, visit: &mut dyn FnMut(&[u8])) {
        self.iter().map(T::as_ref).filter(|entry| entry.starts_with(prefix.as_bytes())).for_each(visit);
    }

    fn get(&self, name: &str) -> Option<&[u8]> {
        value_among(self.iter().map(T::as_ref), name)
    }
}

impl dyn Environment + '_ {
    /// Visits the name and the value of each `TAMER_` variable.
    pub fn for_each_setting(&self, visit: &mut dyn FnMut(&[u8], &[u8])) {
        self.for_each(PREFIX, &mut |entry| _ = split_once(entry, b'=').map(|(name, value)| visit(name, value)));
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// The names have spaces between them.
    pub fn has_any(&self, names: &str) -> bool {
        names.split_ascii_whitespace().any(|name| self.has(name))
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        number(self.get(name)?)
    }
}
