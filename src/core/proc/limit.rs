//! What came of reading a limit.

use crate::errno::Errno;
use crate::text::Text;
use core::fmt;

/// One file or variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit<T> {
    Set(T),
    Absent,
    Unreadable(Errno),
    Malformed,
}

/// Why a limit that may be there binds nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The file or variable; of a long path, the end.
    pub source: Text<96>,
    /// `None` if it was read, and makes no sense.
    pub error: Option<Errno>,
}

impl Fault {
    #[cold]
    #[inline(never)]
    fn note(first: &mut Option<Self>, source: &[u8], error: Option<Errno>) {
        first.get_or_insert_with(|| Self { source: Text::tail_of(source), error });
    }
}

impl<T> Limit<T> {
    /// The value, if it is set. Otherwise `fault`, unless it holds an earlier one, says what is wrong with `source`.
    pub fn or_note(self, source: &[u8], fault: &mut Option<Fault>) -> Option<T> {
        let error = match self {
            Self::Set(value) => return Some(value),
            Self::Absent => return None,
            Self::Unreadable(error) => Some(error),
            Self::Malformed => None,
        };
        Fault::note(fault, source, error);
        None
    }
}

impl<T> From<Option<T>> for Limit<T> {
    /// For a value that is there, and has been parsed.
    fn from(parsed: Option<T>) -> Self {
        parsed.map_or(Self::Malformed, Self::Set)
    }
}

/// A limit that has several sources, such as a cgroup's ancestors: one may bind while another is at fault.
#[derive(Clone, Debug)]
pub struct Found<T> {
    pub limit: Option<T>,
    pub fault: Option<Fault>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.error {
            Some(error) => write!(f, "{} could not be read ({error})", self.source),
            None => write!(f, "{} makes no sense", self.source),
        }
    }
}
