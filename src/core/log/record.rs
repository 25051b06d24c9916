//! One line of the log, as a type. The library and `tamer run` write it, and `tamer report` reads it.

use crate::settings::Level;

/// The `version` field of a JSON line. Fields may be added within a version; none is removed or changed.
pub const FORMAT_VERSION: u64 = 1;

/// The JSON fields, in the order in which they are written. The texts come last, since a long one may be cut.
pub const FIELDS: [&str; 20] = [
    "version",
    "time_ms",
    "pid",
    "count",
    "level",
    "event",
    "cause",
    "error",
    "limit",
    "used",
    "cpus",
    "host_cpus",
    "waited_ms",
    "jobs",
    "memory_limit",
    "program",
    "call",
    "caller",
    "message",
    "fix",
];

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

/// `T` is text from outside: a writer has something to display, and a reader a string.
///
/// A reader may meet an event or a cause that it has never heard of, so those two are words and not enums.
#[derive(Debug, PartialEq)]
pub struct Record<'a, T> {
    pub version: u64,
    pub time_ms: u64,
    pub pid: u64,
    /// How many events the line stands for.
    pub count: u64,
    pub level: Level,
    pub event: &'a str,
    pub cause: &'a str,
    pub error: Option<T>,
    pub figures: Figures,
    pub program: T,
    pub call: Option<&'a str>,
    pub caller: Option<T>,
    pub message: T,
    pub fix: Option<T>,
}

pub enum Value<'a, T> {
    Number(u64),
    Word(&'a str),
    Text(T),
}

impl<'a, T: Copy> Record<'a, T> {
    /// `None` for a field that the line leaves out.
    pub fn get(&self, field: &str) -> Option<Value<'a, T>> {
        let (figures, figure) = (&self.figures, |figure: Option<u32>| figure.map(|it| Value::Number(it.into())));
        match field {
            "version" => Some(Value::Number(self.version)),
            "time_ms" => Some(Value::Number(self.time_ms)),
            "pid" => Some(Value::Number(self.pid)),
            "count" => Some(Value::Number(self.count)),
            "level" => Some(Value::Word(self.level.name())),
            "event" => Some(Value::Word(self.event)),
            "cause" => Some(Value::Word(self.cause)),
            "error" => self.error.map(Value::Text),
            "limit" => figure(figures.limit),
            "used" => figure(figures.used),
            "cpus" => figure(figures.cpus),
            "host_cpus" => figure(figures.host_cpus),
            "waited_ms" => figure(figures.waited_ms),
            "jobs" => figure(figures.jobs),
            "memory_limit" => figures.memory_limit.map(Value::Number),
            "program" => Some(Value::Text(self.program)),
            "call" => self.call.map(Value::Word),
            "caller" => self.caller.map(Value::Text),
            "message" => Some(Value::Text(self.message)),
            "fix" => self.fix.map(Value::Text),
            _ => None,
        }
    }
}

impl<'a> Record<'a, &'a str> {
    /// From a parsed line's fields. `None` if it lacks one that every release has written.
    pub fn read(number: &dyn Fn(&str) -> Option<u64>, text: &dyn Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let figure = |field| number(field)?.try_into().ok();
        let level = text("level")?;
        Some(Self {
            version: number("version")?,
            time_ms: number("time_ms").unwrap_or(0),
            pid: number("pid").unwrap_or(0),
            count: number("count").unwrap_or(1),
            level: Level::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(level))?,
            event: text("event")?,
            cause: text("cause")?,
            error: text("error"),
            figures: Figures {
                limit: figure("limit"),
                used: figure("used"),
                cpus: figure("cpus"),
                host_cpus: figure("host_cpus"),
                waited_ms: figure("waited_ms"),
                jobs: figure("jobs"),
                memory_limit: number("memory_limit"),
            },
            program: text("program")?,
            call: text("call"),
            caller: text("caller"),
            message: text("message")?,
            fix: text("fix"),
        })
    }
}
