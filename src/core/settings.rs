//! The `TAMER_` variables. The library, the command's flags and the manual's test all read the one table here.

use crate::text::{Text, commas, file_name, is_among, number};
use core::time::Duration;

pub const THREADS_PER_CPU: u32 = 8;
pub const PREFIX: &str = "TAMER_";
/// The variable in which tamer notes the settings that it has added for a program.
pub const ADDED: &str = "_TAMER_ADDED";

/// A list of names, or a path.
pub type LongValue = Text<512>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    On,
    Observe,
    Off,
}

/// What to do about a program that no preload reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOfReach {
    Auto,
    Warn,
    Confine,
    Off,
}

/// The programs that are fitted to a memory limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fitted {
    None,
    Known,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

impl Level {
    pub const ALL: [Self; 4] = [Self::Error, Self::Warn, Self::Info, Self::Debug];

    pub fn name(self) -> &'static str {
        ["error", "warn", "info", "debug"].get(self as usize).unwrap_or(&"")
    }
}

starting_values! {
    #[derive(Clone, Debug)]
    #[repr(C)] // What every hook reads comes first, in one cache line.
    pub struct Settings from DEFAULT {
        pub mode: Mode = Mode::On,
        /// `TAMER_MODE` is set, and so outranks `TAMER_DEFAULT_MODE`.
        pub has_mode: bool = false,
        pub move_pins: bool = true,
        /// Whether busy workers divide the CPUs of their spinning pools, and of every other caller.
        pub share_pools: bool = true,
        pub share_cpus: bool = false,
        pub fit_jobs: bool = true,
        pub out_of_reach: OutOfReach = OutOfReach::Auto,
        pub follow: bool = false,
        pub memory: Fitted = Fitted::Known,
        pub take_request: bool = false,
        pub json: bool = false,
        /// `TAMER_LOG_FILE=stderr`.
        pub log_to_own_stderr: bool = false,
        /// `None` is `off`.
        pub log: Option<Level> = Some(Level::Warn),
        pub threads_per_cpu: Option<u32> = None,
        pub reserve: u32 = 0,
        pub cpus: Option<usize> = None,
        /// `Duration::MAX` is `forever`.
        pub wait: Duration = Duration::from_secs(2),
        pub only: LongValue = Text::new(),
        pub skip: LongValue = Text::new(),
        pub see_host: LongValue = Text::new(),
        pub hold: LongValue = Text::new(),
        pub log_file: LongValue = Text::new(),
    }
}

macro_rules! variables {
    (|$settings:ident, $value:ident|
        $($name:literal, default: $default:literal, valid: $valid:literal, $meaning:literal, $apply:expr;)*) => {
        pub const NAMES: &str = concat!($(", ", $name),*).split_at(2).1;
        /// Each one's name, its default, the values that are valid, and what it means.
        pub const VARIABLES: &[[&str; 4]] = &[$([$name, $default, $valid, $meaning]),*];

        /// The library has no table of them: each pointer in a table must be relocated as a process starts.
        fn apply_setting($settings: &mut Settings, name: &[u8], $value: &[u8]) -> Result<(), Mistake> {
            $(if name == $name.as_bytes() {
                return $apply.ok_or(Mistake::BadValue { valid: $valid, default: $default });
            })*
            Err(Mistake::UnknownName)
        }
    };
}

variables! { |s, value|
    "TAMER_MODE", default: "on", valid: "on, observe or off",
        "Whether tamer acts, only logs what it would do, or does nothing",
        mode(value).map(|it| (s.mode, s.has_mode) = (it, true));

    "TAMER_DEFAULT_MODE", default: "on", valid: "on, observe or off",
        "The mode where TAMER_MODE is not set, for a site that must not override its users' own",
        mode(value).map(|it| s.mode = if s.has_mode { s.mode } else { it });

    "TAMER_CPUS", default: "worked out from the limits", valid: "a whole number from 1",
        "The CPU count to report, whatever the limits say; never more than the affinity mask has",
        number(value).filter(|&cpus| cpus > 0).map(|it| s.cpus = Some(it));

    "TAMER_THREADS_PER_CPU", default: "8", valid: "a whole number from 0",
        "How many threads a program may start for each CPU, for fitting the count to a task limit; 0 ignores task \
         limits. Unset, nginx gets what its configuration needs",
        count(value).map(|it| s.threads_per_cpu = Some(it));

    "TAMER_SHARE", default: "auto", valid: "tasks, auto or cpus",
        "What workers that run side by side divide: the task limit alone, also the CPUs of BLAS and OpenMP, or every \
         CPU count",
        {
            let words = [("tasks", (false, false)), ("auto", (true, false)), ("cpus", (true, true))];
            choice(value, (false, false), (true, true), &words).map(|it| (s.share_pools, s.share_cpus) = it)
        };

    "TAMER_JOBS", default: "fit", valid: "fit or off",
        "Whether compilers wait until they fit in memory, and a build's next job until it fits the task limit",
        choice(value, false, true, &[("fit", true)]).map(|it| s.fit_jobs = it);

    "TAMER_HOLD", default: "none", valid: "a list of names, with *, in up to 511 bytes",
        "More programs that wait at their start, as compilers do, until they fit in memory beside their copies",
        s.hold.set(value);

    "TAMER_STATIC", default: "auto", valid: "auto, warn, confine or off",
        "For statically linked programs, which ignore LD_PRELOAD: set their thread pool's variable, also log a \
         warning, restrict their CPU affinity, or do nothing",
        {
            let words = [("auto", OutOfReach::Auto), ("warn", OutOfReach::Warn), ("confine", OutOfReach::Confine)];
            choice(value, OutOfReach::Off, OutOfReach::Auto, &words).map(|it| s.out_of_reach = it)
        };

    "TAMER_FOLLOW", default: "off", valid: "on or off",
        "Whether to put LD_PRELOAD and these settings back when a program clears its child's environment",
        choice(value, false, true, &[]).map(|it| s.follow = it);

    "TAMER_MEMORY", default: "auto", valid: "auto, limit or host",
        "Who is fitted to the memory limit: known programs and tools, also every program, which then sees it as the \
         total, or none",
        {
            let words = [("auto", Fitted::Known), ("limit", Fitted::All), ("host", Fitted::None)];
            choice(value, Fitted::None, Fitted::All, &words).map(|it| s.memory = it)
        };

    "TAMER_REQUEST", default: "off", valid: "on or off",
        "Whether to treat a Kubernetes CPU request as a CPU quota, where there is no quota",
        choice(value, false, true, &[]).map(|it| s.take_request = it);

    "TAMER_PINS", default: "move", valid: "move or off",
        "Whether a pin to a CPU that the process may not use is moved, and OpenMP's pin of the main thread is kept \
         from all else that it starts",
        choice(value, false, true, &[("move", true)]).map(|it| s.move_pins = it);

    "TAMER_WAIT", default: "2s", valid: "a time such as 500ms, 2s or 30 (seconds), 0 or forever",
        "How long, in each minute, a process keeps retrying a thread or process that the kernel refuses",
        duration(value).map(|it| s.wait = it);

    "TAMER_RESERVE", default: "0", valid: "a whole number from 0",
        "How many tasks to keep free under pids.max, so that an operator can still start a shell",
        count(value).map(|it| s.reserve = it);

    "TAMER_ONLY", default: "every program", valid: "a list of names, with *, in up to 511 bytes",
        "The programs to act on",
        s.only.set(value);

    "TAMER_SKIP", default: "none", valid: "a list of names, with *, in up to 511 bytes",
        "Programs to leave alone",
        s.skip.set(value);

    "TAMER_SEE_HOST", default: "none", valid: "a list of names, with *, in up to 511 bytes",
        "More programs or libraries that must see the host's real CPUs and memory",
        s.see_host.set(value);

    "TAMER_LOG", default: "warn", valid: "off, error, warn, info or debug",
        "How much to log",
        {
            let levels = Level::ALL.map(|level| (level.name(), Some(level)));
            choice(value, None, Some(Level::Warn), &levels).map(|it| s.log = it)
        };

    "TAMER_LOG_FILE", default: "the job's stderr", valid: "stderr, or a path of up to 511 bytes",
        "A file to append every log line to, where %p is the pid; stderr is each process's own",
        {
            s.log_to_own_stderr = is_among("stderr -", value);
            s.log_file.set(if s.log_to_own_stderr || is_off(value) { b"" } else { value })
        };

    "TAMER_LOG_FORMAT", default: "text", valid: "text or json",
        "The format of the log",
        one_of(value, &[("text", false), ("json", true)]).map(|it| s.json = it);
}

/// Why a variable was ignored.
#[derive(Clone, Copy)]
pub enum Mistake {
    BadValue { valid: &'static str, default: &'static str },
    UnknownName,
}

impl Settings {
    /// Whether `apply` would take the variable.
    #[inline(never)]
    pub fn check(name: &[u8], value: &[u8]) -> Result<(), Mistake> {
        Self { ..Self::DEFAULT }.apply(name, value)
    }

    /// Takes one environment variable. Those of other programs, and empty ones, change nothing.
    pub fn apply(&mut self, name: &[u8], value: &[u8]) -> Result<(), Mistake> {
        let value = unquoted(value);
        if name.starts_with(PREFIX.as_bytes()) && !value.is_empty() { apply_setting(self, name, value) } else { Ok(()) }
    }
}

/// The names in a list, however it is split. A path stands for its last part.
pub fn names(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let split_anyhow = list.split(|byte| b",:;".contains(byte) || byte.is_ascii_whitespace());
    // Between commas, a name may itself hold a space.
    commas(list).chain(split_anyhow).map(|item| file_name(unquoted(item))).filter(|name| !name.is_empty())
}

/// An env file or a manifest passes quotes on as they were typed.
fn unquoted(value: &[u8]) -> &[u8] {
    match value.trim_ascii() {
        [quote @ (b'"' | b'\''), inner @ .., last] if quote == last && !inner.contains(quote) => inner.trim_ascii(),
        value => value,
    }
}

fn is_off(value: &[u8]) -> bool {
    is_among("off 0 false no none", value)
}

/// One of `words`, or any way to say off or on.
fn choice<T: Copy>(value: &[u8], off: T, on: T, words: &[(&str, T)]) -> Option<T> {
    one_of(value, words).or(is_off(value).then_some(off)).or(is_among("on 1 true yes", value).then_some(on))
}

fn mode(value: &[u8]) -> Option<Mode> {
    choice(value, Mode::Off, Mode::On, &[("observe", Mode::Observe)])
}

fn count(value: &[u8]) -> Option<u32> {
    number(value).or(is_off(value).then_some(0))
}

fn one_of<T: Copy>(value: &[u8], choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(word, _)| is_among(word, value)).map(|&(_, choice)| choice)
}

/// Integer arithmetic, since a float parser's tables would outweigh the rest of this crate.
fn duration(value: &[u8]) -> Option<Duration> {
    if is_among("forever", value) {
        return Some(Duration::MAX);
    } else if is_off(value) {
        return Some(Duration::ZERO);
    }
    let (amount, unit) =
        value.split_at_checked(value.iter().take_while(|b| b.is_ascii_digit() || **b == b'.').count())?;
    let mut scale: u64 = match unit.trim_ascii() {
        [b'm' | b'M', b's' | b'S'] => 1_000,
        [] | [b's' | b'S'] => 1_000_000,
        [b'm' | b'M'] => 60_000_000,
        _ => return None,
    };
    let (whole, fraction) = crate::text::split_once(amount, b'.').unwrap_or((amount, b""));
    let mut micros =
        if whole.is_empty() && !fraction.is_empty() { 0 } else { number::<u64>(whole)?.checked_mul(scale)? };
    for digit in fraction {
        scale /= 10;
        micros = micros.checked_add(u64::from(char::from(*digit).to_digit(10)?) * scale)?;
    }
    Some(Duration::from_micros(micros))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn with(name: &str, value: &str) -> Option<Settings> {
        let mut settings = Settings::DEFAULT;
        settings.apply(name.as_bytes(), value.as_bytes()).ok().map(|()| settings)
    }

    #[test]
    fn case_and_spaces_do_not_matter_except_in_a_path() {
        assert_eq!(with("TAMER_MODE", " Observe\n").unwrap().mode, Mode::Observe);
        assert_eq!(with("TAMER_LOG", "OFF").unwrap().log, None);
        assert_eq!(with("TAMER_CPUS", " 4 ").unwrap().cpus, Some(4));
        assert_eq!(&*with("TAMER_LOG_FILE", " /Logs/a ").unwrap().log_file, b"/Logs/a");
    }

    #[test]
    fn off_and_on_are_taken_in_every_spelling() {
        for off in ["0", "false", "No", "none", "'off'", "\" 0 \""] {
            assert_eq!(with("TAMER_MODE", off).unwrap().mode, Mode::Off, "{off}");
            assert_eq!(with("TAMER_LOG", off).unwrap().log, None);
            assert_eq!(with("TAMER_WAIT", off).unwrap().wait, Duration::ZERO);
            assert_eq!(with("TAMER_THREADS_PER_CPU", off).unwrap().threads_per_cpu, Some(0));
            assert!(!with("TAMER_PINS", off).unwrap().move_pins);
        }
        assert!(["1", "TRUE", "yes"].iter().all(|on| with("TAMER_FOLLOW", on).unwrap().follow));
        assert_eq!(with("TAMER_WAIT", "1").unwrap().wait, Duration::from_secs(1));
        assert!(with("TAMER_LOG_FILE", "STDERR").unwrap().log_file.is_empty());
    }

    #[test]
    fn a_list_is_split_however_it_was_typed() {
        let has = |list: &str, name: &str| names(list.as_bytes()).any(|item| item == name.as_bytes());
        for list in ["xz,nproc", "xz nproc", "xz:/usr/bin/nproc", "'xz'; \"nproc\""] {
            assert!(has(list, "xz") && has(list, "nproc") && !has(list, "bin"), "{list}");
        }
        assert!(has("my tool,xz", "my tool"));
    }

    #[test]
    fn an_empty_value_is_unset() {
        assert_eq!(with("TAMER_CPUS", "  ").unwrap().cpus, None);
        assert!(with("TAMER_NO_SUCH", "").is_some());
    }

    #[test]
    fn times_are_read_with_their_units() {
        for (text, millis) in [("500ms", 500), ("30", 30_000), ("0", 0), ("1.5 S", 1500), (".25", 250), ("2m", 120_000)]
        {
            assert_eq!(with("TAMER_WAIT", text).unwrap().wait, Duration::from_millis(millis), "{text}");
        }
        assert_eq!(with("TAMER_WAIT", "Forever").unwrap().wait, Duration::MAX);
    }

    #[test]
    fn bad_values_and_unknown_names_are_refused() {
        let long = "x".repeat(512);
        let waits = ["-1", "ms", ".", "1.2.3", "5 days", "99999999999999999999"].map(|value| ("TAMER_WAIT", value));
        let others = [("TAMER_CPUS", "0"), ("TAMER_CPUS", "2.5"), ("TAMER_CPU", "2"), ("TAMER_SKIP", &long)];
        for (name, value) in waits.into_iter().chain(others) {
            assert!(with(name, value).is_none(), "{name}={value}");
        }
    }

    #[test]
    fn the_stated_defaults_are_the_real_ones() {
        let plain = VARIABLES.iter().filter(|variable| !variable[2].starts_with("a list"));
        for variable in plain.filter(|variable| !["TAMER_CPUS", "TAMER_LOG_FILE"].contains(&variable[0])) {
            let [name, default, ..] = variable;
            let mut settings = with(name, default).unwrap();
            settings.has_mode = false;
            settings.threads_per_cpu.take_if(|threads| *threads == THREADS_PER_CPU);
            assert_eq!(format!("{settings:?}"), format!("{:?}", Settings::DEFAULT), "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn a_refused_value_leaves_the_default(index in 0..VARIABLES.len(), value: Vec<u8>) {
            let mut settings = Settings::DEFAULT;
            if settings.apply(VARIABLES[index][0].as_bytes(), &value).is_err() {
                prop_assert_eq!(format!("{settings:?}"), format!("{:?}", Settings::DEFAULT));
            }
        }

        #[test]
        fn milliseconds_and_seconds_agree(millis in 0..10_000_000u64) {
            let seconds = format!("{}.{:03}s", millis / 1000, millis % 1000);
            prop_assert_eq!(duration(seconds.as_bytes()), Some(Duration::from_millis(millis)));
            prop_assert_eq!(duration(format!("{millis}ms").as_bytes()), Some(Duration::from_millis(millis)));
        }
    }
}
