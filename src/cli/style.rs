//! Wording, colours and tables. Output goes through `anstream`, which drops the colours for a pipe and for `NO_COLOR`.

use anstyle::{AnsiColor, Style};
use std::fmt::Display;
use std::io::{self, Write};
use tamer_core::log::Cause;
use tamer_core::text::write_printable;

/// Displays a value with nothing in it that a terminal would act on.
pub struct Printable<T>(pub T);

impl<T: std::fmt::Display> std::fmt::Display for Printable<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.to_string().chars().try_for_each(|c| write_printable(f, c))
    }
}

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// Text from outside never reaches the terminal as codes.
pub fn line(to: &mut dyn Write, style: Style, text: impl Display) -> io::Result<()> {
    writeln!(to, "{style}{}{style:#}", Printable(text))
}

/// Pads each row's cells to their columns' widths.
pub fn align<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| Printable(cell).to_string())).collect();
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let pad =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| pad(row).trim_end().to_owned()).collect()
}

pub fn plural(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!(
        "{count} {noun}{}",
        if count == 1 {
            ""
        } else if noun.ends_with('s') {
            "es"
        } else {
            "s"
        }
    )
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes >> 20)
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    // serde_json leaves DEL, C1 controls and direction marks as they are, and a terminal may act on them.
    let escape = |c: char| {
        if c != '\n' && tamer_core::text::is_unprintable(c) { format!("\\u{:04x}", c as u32) } else { c.into() }
    };
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?.chars().map(escape).collect::<String>())?)
}

/// One line on stderr, which may be closed.
pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("tamer: {}\n", Printable(message)).as_bytes());
}

/// A cause in the library's own words.
#[derive(Default)]
pub struct Explanation {
    pub code: String,
    pub why: String,
    pub fix: String,
}

pub fn explain(cause: &dyn Cause) -> Explanation {
    let mut all = Explanation::default();
    cause.explain(&mut |code, why, fix| {
        all = Explanation { code: code.into(), why: why.to_string(), fix: fix.to_string() }
    });
    all
}

/// As one word of a shell command.
pub fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}
