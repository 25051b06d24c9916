//! One line of the JSON log, as it is read.

use tamer_core::log::{Figures, Level};

/// A reader may meet an event or a cause that it has never heard of, so those two are words and not enums.
#[derive(Debug, PartialEq)]
pub struct Record<'a> {
    pub version: u64,
    pub time_ms: u64,
    pub pid: u64,
    /// How many events the line stands for.
    pub count: u64,
    pub level: Level,
    pub event: &'a str,
    pub cause: &'a str,
    pub error: Option<&'a str>,
    pub figures: Figures,
    pub program: &'a str,
    pub call: Option<&'a str>,
    pub caller: Option<&'a str>,
    pub message: &'a str,
    pub fix: Option<&'a str>,
}

impl<'a> Record<'a> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use tamer_core::errno::Errno;
    use tamer_core::explain;
    use tamer_core::log::{Event, Explainer, Kind, Line, Origin, WithFigures, write_event};

    #[test]
    fn every_field_is_read_back_as_it_was_written() {
        let [limit, used, cpus, host_cpus, waited_ms, jobs] = [1, 2, 3, 4, 5, 6].map(Some);
        let figures = Figures { limit, used, cpus, host_cpus, waited_ms, jobs, memory_limit: Some(7 << 40) };
        let cause = WithFigures(&|to: Explainer| explain!(to, "code", ("why"), ("Fix.")), figures);
        let event = Event::new(Kind::Waited, format_args!("what"), &cause);
        let event = Event { call: "fork", caller: b"libx.so", error: Some(Errno::EAGAIN), count: 9, ..event };
        let mut line = Line::new();
        write_event(&Origin { pid: 412, program: b"app", unix_millis: 8, json: true }, &event, &mut line);
        let json: serde_json::Value = serde_json::from_slice(&line).unwrap();
        assert_eq!(json.as_object().unwrap().len(), 20);
        let written = Record {
            version: 1,
            time_ms: 8,
            pid: 412,
            count: 9,
            level: Level::Warn,
            event: "waited",
            cause: "code",
            error: Some("EAGAIN"),
            figures,
            program: "app",
            call: Some("fork"),
            caller: Some("libx.so"),
            message: "what: why.",
            fix: Some("Fix."),
        };
        assert_eq!(Record::read(&|field| json[field].as_u64(), &|field| json[field].as_str()), Some(written));
    }
}
