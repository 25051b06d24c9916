//! One line, in which text from outside stays text.

use crate::text::{Text, is_unprintable};
use core::fmt::{self, Write};

/// Well under `PIPE_BUF`, so one write is never interleaved with another's.
const CAPACITY: usize = 1024;
/// Kept free for the keys, quotes and newline that must follow a value that is cut.
const CLOSING: usize = 96;

#[derive(Default)]
pub struct Line {
    text: Text<CAPACITY>,
    json: bool,
}

impl Line {
    pub(super) fn start(&mut self, json: bool) {
        self.json = json;
    }

    pub(super) fn is_json(&self) -> bool {
        self.json
    }

    /// Appends tamer's own punctuation.
    pub(super) fn frame(&mut self, text: &str) {
        self.text.push(text.as_bytes());
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.text
    }
}

/// Appends escaped text, as far as there is room.
impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c {
            _ if self.text.room() < CLOSING => Err(fmt::Error),
            '"' | '\\' if self.json => self.text.push(&[b'\\', c as u8]).ok_or(fmt::Error),
            _ if self.json && is_unprintable(c) => write!(self.text, "\\u{:04x}", u32::from(c)),
            _ => write_printable(&mut self.text, c),
        })
    }
}

fn write_printable(to: &mut dyn Write, c: char) -> fmt::Result {
    match c {
        _ if !is_unprintable(c) => to.write_char(c),
        '\n' => to.write_str("\\n"),
        ..='\x7f' => write!(to, "\\x{:02x}", u32::from(c)),
        _ => write!(to, "\\u{:04x}", u32::from(c)),
    }
}

/// Displays a value with nothing in it that a terminal would act on.
pub struct Printable<T>(pub T);

impl<T: fmt::Display> fmt::Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        struct Escaper<'a>(&'a mut dyn Write);
        impl Write for Escaper<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                text.chars().try_for_each(|c| write_printable(self.0, c))
            }
        }
        write!(Escaper(f), "{}", self.0)
    }
}
