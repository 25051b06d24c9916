//! Turns an event into a record, the record into `tracing` fields, and those into a line.
//!
//! The fields go straight to a visitor on the stack. The only public way to bring an event to a `Layer` is a
//! dispatcher, which lives on the heap (`tests/dispatcher.rs`).

use super::record::Value;
use super::{Event, FIELDS, FORMAT_VERSION, Line, Record};
use crate::text::Lossy;
use core::fmt::{self, Arguments, Display, Write};
use tracing_core::field::{Field, Visit};
use tracing_core::subscriber::Interest;
use tracing_core::{Callsite, Metadata, metadata};
use tracing_subscriber::field::{MakeVisitor, VisitOutput};

/// Who writes the line, when, and in which format.
pub struct Origin<'a> {
    pub pid: u32,
    pub program: &'a [u8],
    pub unix_millis: u64,
    pub json: bool,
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
    fields: &FIELDS,
    callsite: &SITE,
    kind: metadata::Kind::EVENT,
};

pub fn write_event(origin: &Origin, event: &Event, line: &mut Line) {
    event.cause.explain(&mut |code, why, fix| write_record(origin, event, (code, why, fix), origin.make_visitor(line)));
}

#[inline(never)]
fn write_record(origin: &Origin, event: &Event, (code, why, fix): (&str, Arguments, Arguments), mut visitor: Visitor) {
    let (has_call, caller, message) = (!event.call.is_empty(), Lossy(event.caller), Message(&event.what, &why));
    let record = Record::<&dyn Display> {
        version: FORMAT_VERSION,
        time_ms: origin.unix_millis,
        pid: origin.pid.into(),
        count: event.count,
        level: event.kind.level(),
        event: event.kind.name(),
        cause: code,
        error: event.error.as_ref().map(|error| error as _),
        figures: event.cause.figures(),
        program: &Lossy(origin.program),
        call: has_call.then_some(event.call),
        caller: has_call.then_some(&caller),
        message: &message,
        fix: (fix.as_str() != Some("")).then_some(&fix),
    };
    METADATA.fields().iter().for_each(|field| visit(&record, &field, &mut visitor));
    visitor.finish();
}

#[inline(never)]
fn visit(record: &Record<&dyn Display>, field: &Field, visitor: &mut Visitor) {
    match record.get(field.name()) {
        Some(Value::Number(number)) => visitor.record_u64(field, number),
        Some(Value::Word(word)) => visitor.record_str(field, word),
        Some(Value::Text(text)) => visitor.record_debug(field, &AsDebug(text)),
        None => {}
    }
}

/// What happened, and why. For this and the next `format_args!` would do, at 112 bytes more of a hook's stack each.
struct Message<'a>(&'a Arguments<'a>, &'a Arguments<'a>);

impl Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)?;
        f.write_str(if self.1.as_str() == Some("") { "" } else { ": " })?;
        self.1.fmt(f)?;
        f.write_str(".")
    }
}

struct AsDebug<'a>(&'a dyn Display);

impl fmt::Debug for AsDebug<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub struct Visitor<'a>(&'a mut Line);

impl<'a> MakeVisitor<&'a mut Line> for Origin<'_> {
    type Visitor = Visitor<'a>;

    fn make_visitor(&self, line: &'a mut Line) -> Visitor<'a> {
        line.start(self.json);
        Visitor(line)
    }
}

impl VisitOutput<()> for Visitor<'_> {
    fn finish(self) {
        self.0.frame(if self.0.is_json() { "}\n" } else { "\n" });
    }
}

impl Line {
    /// Writes what goes before the value, and gives what goes after. `None` for a field that text leaves out.
    #[inline(never)]
    fn open(&mut self, name: &str, quote: &'static str) -> Option<&'static str> {
        let (before, after) = match name {
            _ if self.is_json() => {
                let opening = if self.as_bytes().is_empty() { "{\"" } else { ",\"" };
                [opening, name, "\":"].into_iter().for_each(|part| self.frame(part));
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
        self.frame(before);
        Some(after)
    }

    fn field(&mut self, name: &str, value: Arguments, quote: &'static str) {
        let Some(after) = self.open(name, quote) else { return };
        if self.write_fmt(value).is_err() {
            self.frame("...");
        }
        self.frame(after);
    }
}

impl Visit for Visitor<'_> {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.field(field.name(), format_args!("{value}"), "");
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.field(field.name(), format_args!("{value}"), "\"");
    }

    /// No field is one, and the default would link in 20 KiB of float formatting.
    fn record_f64(&mut self, _: &Field, _: f64) {}

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.field(field.name(), format_args!("{value:?}"), "\"");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::errno::Errno;
    use crate::explain;
    use crate::log::{Explainer, Figures, Kind, WithFigures};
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
        String::from_utf8(line.as_bytes().to_vec()).unwrap()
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
    fn every_field_is_read_back_as_it_was_written() {
        let [limit, used, cpus, host_cpus, waited_ms, jobs] = [1, 2, 3, 4, 5, 6].map(Some);
        let figures = Figures { limit, used, cpus, host_cpus, waited_ms, jobs, memory_limit: Some(7 << 40) };
        let cause = WithFigures(&|to: Explainer| explain!(to, "code", ("why"), ("Fix.")), figures);
        let event = Event::new(Kind::Waited, format_args!("what"), &cause);
        let event = Event { call: "fork", caller: b"libx.so", error: Some(Errno::EAGAIN), count: 9, ..event };
        let mut line = Line::default();
        write_event(&Origin { pid: 412, program: b"app", unix_millis: 8, json: true }, &event, &mut line);
        let json: serde_json::Value = serde_json::from_slice(line.as_bytes()).unwrap();
        assert_eq!(json.as_object().unwrap().len(), FIELDS.len());
        let record = Record::read(&|field| json[field].as_u64(), &|field| json[field].as_str()).unwrap();
        assert_eq!(record.figures, figures);
        for field in FIELDS {
            match record.get(field).unwrap() {
                Value::Number(number) => assert_eq!(json[field], number),
                Value::Word(text) | Value::Text(text) => assert_eq!(json[field], text),
            }
        }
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
