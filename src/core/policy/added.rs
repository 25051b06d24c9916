//! The settings that tamer has added for a program, so that none is taken for the user's further down the tree.
//!
//! They are noted in one more variable: a hash of the program's file, then `,NAME:VALUE` for each.

use crate::limits::FileId;
use crate::limits::environment::Environment;
use crate::text::{commas, hex, mix, split_once};
use core::fmt;

pub const VARIABLE: &str = "_TAMER_ADDED";

fn digest((device, inode): FileId) -> u64 {
    mix(mix(1, device), inode) >> 32
}

/// Displays as the variable's value.
pub struct Note<I>(pub FileId, pub I);

impl<I: Iterator<Item = (&'static str, usize)> + Clone> fmt::Display for Note<I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:x}", digest(self.0))?;
        self.1.clone().try_for_each(|(name, value)| write!(f, ",{name}:{value}"))
    }
}

pub fn is_for(note: &[u8], program: FileId) -> bool {
    commas(note).next().and_then(hex) == Some(digest(program))
}

/// The variables that still have the value that tamer gave them.
pub fn unchanged<'a>(note: &'a [u8], environment: &'a dyn Environment) -> impl Iterator<Item = &'a str> {
    commas(note).filter_map(|item| {
        let (name, value) = split_once(item, b':')?;
        str::from_utf8(name).ok().filter(|name| environment.get(name) == Some(value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_the_user_has_changed_is_the_users() {
        let note = Note((1, 2), [("GOMAXPROCS", 8), ("OMP_NUM_THREADS", 4)].into_iter()).to_string();
        let environment = ["GOMAXPROCS=8", "OMP_NUM_THREADS=3"];
        assert!(unchanged(note.as_bytes(), &&environment[..]).eq(["GOMAXPROCS"]));
        assert_eq!([(1, 2), (1, 3)].map(|program| is_for(note.as_bytes(), program)), [true, false]);
    }
}
