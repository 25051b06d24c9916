//! What happened, and why.

use crate::errno::Errno;
use crate::settings::{Level, Mistake, NAMES};
use core::fmt::{self, Arguments};
use core::time::Duration;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $name:literal, $level:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$doc])* $kind,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The `event` field of a JSON line.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            pub fn level(self) -> Level {
                match self {
                    $(Self::$kind => Level::$level,)*
                }
            }
        }
    };
}

kinds! {
    Failed = "failed", Error;
    /// The OOM killer ended a child.
    Killed = "killed", Error;
    BadSetting = "bad_setting", Error;
    Waited = "waited", Warn;
    Waiting = "waiting", Warn;
    /// A build's jobs were held back until they fitted.
    Held = "held", Warn;
    Moved = "moved", Warn;
    /// A task limit cut the count.
    Cut = "cut", Warn;
    /// A launcher has bound a rank to fewer CPUs than it has threads.
    Bound = "bound", Warn;
    Switched = "switched", Warn;
    /// What `observe` mode would have done.
    Observed = "observed", Warn;
    /// A program that no preload reaches was started above its budget.
    Unreached = "unreached", Warn;
    /// `tamer run` started a program in a way that is worth knowing: it keeps to its budget by other means than a
    /// preload, or has the library from another folder than the usual one.
    Started = "started", Warn;
    Budget = "budget", Info;
    /// A runtime was given a setting of its own, a pool its share, or a program a narrower mask.
    Fitted = "fitted", Info;
    Question = "question", Debug;
}

/// Takes a cause's stable code, a clause that explains it, and a sentence that says what to do.
pub type Explainer<'a> = &'a mut dyn FnMut(&str, Arguments, Arguments);

pub trait Cause {
    /// Calls `to` once.
    fn explain(&self, to: Explainer);

    fn figures(&self) -> Figures {
        Figures::default()
    }
}

/// Declares an enum of causes. After each variant come its code, the clause that explains it, and the fix, or
/// else a cause that stands for it.
macro_rules! causes {
    ($(#[$attribute:meta])* pub enum $name:ident $(<$life:lifetime>)? {
        $($(#[$doc:meta])* $variant:ident $({ $($field:ident: $type:ty),* })? => $code:expr $(, $why:tt, $fix:tt)?;)*
    } $($more:item)*) => {
        $(#[$attribute])*
        pub enum $name $(<$life>)? {
            $($(#[$doc])* $variant $({ $($field: $type),* })?,)*
        }

        impl $(<$life>)? $crate::log::Cause for $name $(<$life>)? {
            #[allow(unused_variables, reason = "not every field is put into words")]
            fn explain(&self, to: $crate::log::Explainer) {
                match self {
                    $(Self::$variant $({ $($field),* })? => $crate::explain!(to, $code $(, $why, $fix)?),)*
                }
            }

            $($more)*
        }
    };
}

/// A cause that needs no type. It takes the last three arguments of [`explain!`].
macro_rules! cause {
    ($($words:tt)*) => {
        &|to: $crate::log::Explainer| $crate::explain!(to, $($words)*)
    };
}

/// A cause, with other figures than its own.
pub struct WithFigures<'a>(pub &'a dyn Cause, pub Figures);

impl Cause for WithFigures<'_> {
    fn explain(&self, to: Explainer) {
        self.0.explain(to);
    }

    fn figures(&self) -> Figures {
        self.1
    }
}

/// `explain!(to, "code", ("why"), ("fix"))`, where the last two are arguments for `format_args!`.
#[macro_export]
macro_rules! explain {
    ($to:expr, $code:expr, ($($why:tt)*), ($($fix:tt)*)) => {
        $to($code, format_args!($($why)*), format_args!($($fix)*))
    };
    ($to:expr, $cause:expr) => {
        $crate::log::Cause::explain(&$cause, $to)
    };
}

impl<F: Fn(Explainer)> Cause for F {
    fn explain(&self, to: Explainer) {
        self(to);
    }
}

/// Reads as `CALL from CALLER: WHAT: WHY. FIX`.
pub struct Event<'a> {
    pub kind: Kind,
    /// Empty for an event at start-up.
    pub call: &'a str,
    pub caller: &'a [u8],
    pub error: Option<Errno>,
    pub what: Arguments<'a>,
    pub cause: &'a dyn Cause,
    /// How many times it happened since it was last written.
    pub count: u64,
}

impl<'a> Event<'a> {
    /// One event, with no call and no error.
    pub fn new(kind: Kind, what: Arguments<'a>, cause: &'a dyn Cause) -> Self {
        Self { kind, call: "", caller: b"", error: None, what, cause, count: 1 }
    }
}

impl Cause for Mistake {
    fn explain(&self, to: Explainer) {
        match self {
            Self::BadValue { valid, default } => {
                explain!(to, "bad_value", ("it must be {valid}"), ("The default applies: {default}."))
            }
            Self::UnknownName => {
                explain!(to, "unknown_setting", ("there is no such setting"), ("The settings are {NAMES}."))
            }
        }
    }
}

/// Displays a time as people say it: `0.3 ms`, `45 ms`, `2.0 s`.
pub struct Elapsed(pub Duration);

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (whole, tenths, unit) = match self.0.as_micros() as u64 {
            micros @ ..10_000 => (micros / 1000, Some(micros / 100 % 10), " ms"),
            micros @ ..1_000_000 => (micros / 1000, None, " ms"),
            micros => (micros / 1_000_000, Some(micros / 100_000 % 10), " s"),
        };
        // This ends the deepest path through a hook, where `write!` would take too much of the stack.
        let mut digits = itoa::Buffer::new();
        f.write_str(digits.format(whole))?;
        tenths.map_or(Ok(()), |tenths| f.write_str(".").and_then(|()| f.write_str(digits.format(tenths))))?;
        f.write_str(unit)
    }
}

/// The numbers behind a message, so that no reader need parse its words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    /// The limit on threads and processes, or on mappings, that the cause names.
    pub limit: Option<u32>,
    pub used: Option<u32>,
    /// The CPU count that the program got, or would get.
    pub cpus: Option<u32>,
    pub host_cpus: Option<u32>,
    pub waited_ms: Option<u32>,
    /// How many jobs of a build fit at once.
    pub jobs: Option<u32>,
    /// In bytes.
    pub memory_limit: Option<u64>,
}

impl Figures {
    pub fn of_limit(used: u64, limit: u64) -> Self {
        Self { limit: limit.try_into().ok(), used: used.try_into().ok(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_in_its_own_row() {
        assert!(Kind::ALL.iter().enumerate().all(|(index, &kind)| kind as usize == index));
    }

    #[test]
    fn times_are_short() {
        let shown = [350, 45_000, 2_004_000].map(|micros| Elapsed(Duration::from_micros(micros)).to_string());
        assert_eq!(shown, ["0.3 ms", "45 ms", "2.0 s"]);
    }
}
