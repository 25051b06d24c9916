//! Turns an event into `tracing` fields, and those into one line, in which text from outside stays text.
//!
//! The fields go straight to a visitor on the stack. The only public way to bring an event to a `Layer` is a
//! dispatcher, which lives on the heap (`tests/dispatcher.rs`).

use super::{Event, Figures};
use crate::text::{Lossy, Text, is_unprintable, write_printable};
use core::fmt::{self, Arguments, Write};
use tracing_core::field::{Field, Visit};
use tracing_core::subscriber::Interest;
use tracing_core::{Callsite, Metadata, metadata};
use tracing_subscriber::field::{MakeVisitor, VisitOutput};

/// The `version` field of a JSON line. Fields may be added within a version; none is removed or changed.
pub const FORMAT_VERSION: u64 = 1;
/// Kept free for the keys, quotes and newline that must follow a value that is cut.
const CLOSING: usize = 96;

/// Well under `PIPE_BUF`, so one write is never interleaved with another's.
pub type Line = Text<1024>;

/// Who writes the line, when, and in which format.
pub struct Origin<'a> {
    pub pid: u32,
    pub program: &'a [u8],
    pub unix_millis: u64,
    pub json: bool,
}

/// A cause's code, the clause that explains it, and the fix.
type Words<'a> = (&'a str, Arguments<'a>, Arguments<'a>);

/// Each row has a field's name, its type, and its value unless the line leaves it out.
macro_rules! fields {
    (|$origin:ident, $event:ident, $figures:ident, $words:pat_param| $($name:literal: $kind:ident = $value:expr,)*) => {
        const FIELDS: &[&str] = &[$($name),*];

        #[inline(never)]
        fn visit($origin: &Origin, $event: &Event, $figures: &Figures, $words: &Words, field: &Field, to: &mut Visitor) {
            match field.name() {
                $($name => _ = $value.map(|value| fields!(@$kind to, field, value)),)*
                _ => {}
            }
        }
    };
    (@number $to:ident, $field:ident, $value:ident) => { $to.record_u64($field, $value.into()) };
    (@text $to:ident, $field:ident, $value:ident) => { $to.record_debug($field, &AsDebug(&$value)) };
}

// In the order in which they are written. The texts come last, since a long one may be cut.
fields! { |origin, event, figures, (code, why, fix)|
    "version": number = Some(FORMAT_VERSION),
    "time_ms": number = Some(origin.unix_millis),
    "pid": number = Some(origin.pid),
    "count": number = Some(event.count),
    "level": text = Some(event.kind.level().name()),
    "event": text = Some(event.kind.name()),
    "cause": text = Some(code),
    "error": text = event.error,
    "limit": number = figures.limit,
    "used": number = figures.used,
    "cpus": number = figures.cpus,
    "host_cpus": number = figures.host_cpus,
    "waited_ms": number = figures.waited_ms,
    "jobs": number = figures.jobs,
    "memory_limit": number = figures.memory_limit,
    "program": text = Some(Lossy(origin.program)),
    "call": text = Some(event.call).filter(|call| !call.is_empty()),
    "caller": text = Some(Lossy(event.caller)).filter(|_| !event.call.is_empty()),
    "message": text = Some(Message(&event.what, why)),
    "fix": text = Some(fix).filter(|fix| fix.as_str() != Some("")),
}

struct Site;

impl Callsite for Site {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        &METADATA
    }
}

static SITE: Site = Site;
static METADATA: Metadata = metadata! {
    name: "tamer",
    target: "tamer",
    level: tracing_core::Level::WARN,
    fields: FIELDS,
    callsite: &SITE,
    kind: metadata::Kind::EVENT,
};

pub fn write_event(origin: &Origin, event: &Event, line: &mut Line) {
    event.cause.explain(&mut |code, why, fix| {
        let (figures, mut visitor) = (event.cause.figures(), origin.make_visitor(line));
        METADATA
            .fields()
            .iter()
            .for_each(|field| visit(origin, event, &figures, &(code, why, fix), &field, &mut visitor));
        visitor.finish();
    });
}

/// What happened, and why. For this and the next `format_args!` would do, at 112 bytes more of a hook's stack each.
struct Message<'a>(&'a Arguments<'a>, &'a Arguments<'a>);

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)?;
        f.write_str(if self.1.as_str() == Some("") { "" } else { ": " })?;
        self.1.fmt(f)?;
        f.write_str(".")
    }
}

struct AsDebug<'a>(&'a dyn fmt::Display);

impl fmt::Debug for AsDebug<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Visitor<'a> {
    line: &'a mut Line,
    json: bool,
}

impl<'a> MakeVisitor<&'a mut Line> for Origin<'_> {
    type Visitor = Visitor<'a>;

    fn make_visitor(&self, line: &'a mut Line) -> Visitor<'a> {
        Visitor { line, json: self.json }
    }
}

impl VisitOutput<()> for Visitor<'_> {
    fn finish(self) {
        self.line.push(if self.json { b"}\n" } else { b"\n" });
    }
}

impl Visitor<'_> {
    /// Writes what goes before the value, and gives what goes after. `None` for a field that text leaves out.
    #[inline(never)]
    fn open(&mut self, name: &str, quote: &'static str) -> Option<&'static str> {
        let (before, after) = match name {
            _ if self.json => {
                self.line.push_all(&[if self.line.is_empty() { b"{\"" } else { b",\"" }, name.as_bytes(), b"\":"]);
                (quote, quote)
            }
            "pid" => ("tamer[", " "),
            "program" => ("", "]: "),
            "call" => ("", " from "),
            "caller" => ("", ": "),
            "message" => ("", ""),
            "fix" => (" ", ""),
            _ => return None,
        };
        self.line.push(before.as_bytes());
        Some(after)
    }

    fn field(&mut self, name: &str, value: Arguments, quote: &'static str) {
        let Some(after) = self.open(name, quote) else { return };
        if self.write_fmt(value).is_err() {
            self.line.push(b"...");
        }
        self.line.push(after.as_bytes());
    }
}

/// Appends escaped text, as far as there is room.
impl Write for Visitor<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c {
            _ if self.line.room() < CLOSING => Err(fmt::Error),
            '"' | '\\' if self.json => self.line.push(&[b'\\', c as u8]).ok_or(fmt::Error),
            _ if self.json && is_unprintable(c) => write!(self.line, "\\u{:04x}", u32::from(c)),
            _ => write_printable(self.line, c),
        })
    }
}

impl Visit for Visitor<'_> {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.field(field.name(), format_args!("{value}"), "");
    }

    /// No field is one, and the default would link in 20 KiB of float formatting.
    fn record_f64(&mut self, _: &Field, _: f64) {}

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.field(field.name(), format_args!("{value:?}"), "\"");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::errno::Errno;

    use crate::log::{Explainer, Kind};
    use crate::text::is_unprintable;
    use proptest::prelude::*;

    fn line(program: &[u8], caller: &[u8], json: bool) -> String {
        let cause = |to: Explainer| explain!(to, "pids_max", ("2 of 2 tasks in use"), ("Raise it."));
        let what = format_args!("EAGAIN after 2.0 s");
        let event = Event {
            kind: Kind::Failed,
            call: "fork",
            caller,
            error: Some(Errno::EAGAIN),
            what,
            cause: &cause,
            count: 1,
        };
        let mut line = Line::default();
        write_event(&Origin { pid: 412, program, unix_millis: 5, json }, &event, &mut line);
        String::from_utf8(line.to_vec()).unwrap()
    }

    #[test]
    fn a_text_line_has_the_call_the_error_the_caller_the_cause_and_the_fix() {
        let expected = "tamer[412 python3]: fork from libx.so: EAGAIN after 2.0 s: 2 of 2 tasks in use. Raise it.\n";
        assert_eq!(line(b"python3", b"libx.so", false), expected);
    }

    #[test]
    fn a_json_line_has_the_fields_of_version_1() {
        let expected = serde_json::json!({
            "version": 1, "time_ms": 5, "pid": 412, "count": 1, "level": "error", "event": "failed",
            "cause": "pids_max", "error": "EAGAIN", "program": "python3", "call": "fork", "caller": "libx.so",
            "message": "EAGAIN after 2.0 s: 2 of 2 tasks in use.", "fix": "Raise it.",
        });
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line(b"python3", b"libx.so", true)).unwrap(), expected);
    }

    #[test]
    fn the_reader_is_tested_with_every_field() {
        // A new field goes into `every_field_is_read_back_as_it_was_written`, in the command, too.
        assert_eq!(FIELDS.len(), 20);
    }

    fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(any::<u8>(), 0..most)
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn any_name_gives_one_harmless_line(program in bytes(64), caller in bytes(2000)) {
            for json in [false, true] {
                let line = line(&program, &caller, json);
                prop_assert!(!line.strip_suffix('\n').unwrap().contains(is_unprintable));
            }
            let parsed: serde_json::Value = serde_json::from_str(&line(&program, &caller, true)).unwrap();
            prop_assert_eq!(parsed["program"].as_str().unwrap(), String::from_utf8_lossy(&program));
        }
    }
}
