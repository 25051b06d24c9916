//! A process's variables, wherever they are kept.

use super::Limit;
use crate::text::number;

pub trait Environment {
    /// Visits each `NAME=VALUE` that starts with `prefix`, which has at least two bytes.
    fn for_each(&self, prefix: &str, visit: &mut dyn FnMut(&[u8]));
}

impl<T: AsRef<[u8]>> Environment for &[T] {
    fn for_each(&self, prefix: &str, visit: &mut dyn FnMut(&[u8])) {
        self.iter().map(T::as_ref).filter(|entry| entry.starts_with(prefix.as_bytes())).for_each(visit);
    }
}

impl dyn Environment + '_ {
    /// Lends `look` the variable's value. An empty one is unset.
    pub fn with<T>(&self, name: &str, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let (mut look, mut seen) = (Some(look), None);
        self.first(name, &mut |value| seen = look.take().map(|look| look(value)));
        seen
    }

    fn first(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        let mut is_first = true;
        self.for_each(name, &mut |entry| {
            if let Some([b'=', value @ ..]) = entry.get(name.len()..)
                && core::mem::take(&mut is_first)
                && !value.is_empty()
            {
                visit(value);
            }
        });
    }

    pub fn has(&self, name: &str) -> bool {
        self.with(name, |_| ()).is_some()
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.with(name, number).flatten()
    }

    /// A whole number from 1.
    pub fn count(&self, name: &str) -> Limit<u32> {
        self.with(name, |value| number(value).filter(|&count| count > 0).into()).unwrap_or(Limit::Absent)
    }
}
