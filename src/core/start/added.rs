//! The settings that tamer has added for a program, so that none is taken for the user's further down the tree.
//!
//! They are noted in one more variable: a hash of the program's file, then `,NAME:VALUE` for each.

use crate::kernel::Kernel;
use crate::proc::environment::Environment;
use crate::proc::{FileId, Process};
use crate::settings::{ADDED, Mode};
use crate::state::State;
use crate::text::{Text, commas, hex, mix, split_once};
use core::ffi::CStr;
use core::fmt;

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

/// For the constructor alone. Settings that tamer made for another program go, so that the programs which this one
/// starts are judged anew. Under `TAMER_MODE=off` they all go.
#[inline(never)]
pub fn remove_others(state: &State, kernel: &impl Kernel, unset: &dyn Fn(&CStr)) -> Option<()> {
    let note = kernel.with_environment(|environment| environment.get(ADDED).map(Text::<256>::tail_of))?;
    let is_own = || Process::this(kernel).executable().is_none_or(|program| is_for(&note, program));
    (state.settings.mode == Mode::Off || !is_own()).then_some(())?;
    let first = |it: &dyn Environment| unchanged(&note, it).next().map(|name| Text::<256>::tail_of(name.as_bytes()));
    while let Some(name) = kernel.with_environment(first) {
        unset(name.as_c_str());
        kernel.with_environment(|it| !it.has(str::from_utf8(&name).unwrap_or_default())).then_some(())?;
    }
    unset(Text::<16>::tail_of(ADDED.as_bytes()).as_c_str());
    Some(())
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
