//! Finds the JSON objects in a stream of text: after a time stamp or a progress bar, several to a line, or spread over
//! many lines.

use super::envelope::{Joiner, Piece};
use super::skip::{LONGEST_RECORD, Skip};
use super::sums::Sums;
use crate::report::record::Record;
use encoding_rs::{Decoder, UTF_8};
use serde_json::Value;

/// Logs within logs: a container's, kept by a collector, is two.
const MOST_ENVELOPES: u8 = 4;

pub struct Scanner {
    envelopes: u8,
    decoder: Decoder,
    /// Text waits here until the longest record would fit behind it.
    pending: String,
    line: InputLine,
    /// For the text that is found in envelopes.
    inner: Option<Box<(Joiner, Scanner)>>,
}

/// What the current line has held so far.
#[derive(Default)]
struct InputLine {
    has_record: bool,
    skip: Option<Skip>,
}

impl Scanner {
    pub fn new(envelopes: u8) -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { envelopes, decoder, pending: String::new(), line: InputLine::default(), inner: None }
    }

    pub fn push(&mut self, bytes: &[u8], sums: &mut Sums) {
        self.pending.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let _ = self.decoder.decode_to_string(bytes, &mut self.pending, false);
        if self.pending.len() >= 2 * LONGEST_RECORD {
            self.scan(LONGEST_RECORD, sums);
        }
    }

    pub fn finish(mut self, sums: &mut Sums) {
        self.scan(0, sums);
        self.line.end(sums);
        if let Some((joiner, mut scanner)) = self.inner.map(|inner| *inner) {
            joiner.finish(|text| scanner.push(text, sums));
            scanner.finish(sums);
        }
    }

    /// Goes on until at most `keep` bytes are pending.
    fn scan(&mut self, keep: usize, sums: &mut Sums) {
        let mut pending = std::mem::take(&mut self.pending);
        let mut rest = pending.as_str();
        while rest.len() > keep {
            let is_given_up = self.line.skip == Some(Skip::OverLimit);
            let len = match memchr::memchr2(b'\n', if is_given_up { b'\n' } else { b'{' }, rest.as_bytes()) {
                Some(0) if rest.starts_with('{') => self.object(rest.as_bytes(), sums),
                Some(0) => {
                    self.line.end(sums);
                    1
                }
                found => {
                    let text = &rest[..found.unwrap_or(rest.len())];
                    self.line.pass_over(Skip::of_text(text));
                    text.len()
                }
            };
            rest = &rest[len..];
        }
        pending.drain(..pending.len() - rest.len());
        self.pending = pending;
    }

    /// Takes the object that `text` starts with, if it is one, and gives the length to move on by.
    fn object(&mut self, text: &[u8], sums: &mut Sums) -> usize {
        let window = &text[..text.len().min(LONGEST_RECORD)];
        if !window[1..].trim_ascii_start().starts_with(b"\"") {
            self.line.pass_over(Some(Skip::Other));
            return 1;
        }
        let mut values = serde_json::Deserializer::from_slice(window).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                self.take(&value, sums);
                return values.byte_offset();
            }
            Some(Err(error)) if error.is_eof() && window.len() < text.len() => self.line.skip = Some(Skip::OverLimit),
            Some(Err(error)) if error.to_string().starts_with("recursion limit") => {
                self.line.skip = Some(Skip::OverLimit);
                // To the line where it got too deep.
                return memchr::memchr_iter(b'\n', window).take(error.line() - 1).last().map_or(1, |end| end + 1);
            }
            // A record that was cut short may have swallowed the start of the next.
            _ => self.line.pass_over(Some(Skip::Other)),
        }
        1
    }

    fn take(&mut self, value: &Value, sums: &mut Sums) {
        if let Some(record) = record_in(value) {
            match sums.add(&record) {
                Ok(()) => self.line.has_record = true,
                Err(skip) => self.line.pass_over(Some(skip)),
            }
        } else if let Some(piece) = Piece::of_json(value) {
            self.open(&piece, sums);
        } else {
            // A collector's own format may hold a record anywhere, parsed or as a string.
            self.line.pass_over(Some(Skip::of_fields(value)));
            match value {
                Value::Object(fields) => fields.values().for_each(|field| self.take(field, sums)),
                Value::Array(items) => items.iter().for_each(|item| self.take(item, sums)),
                Value::String(text) if text.contains('{') && text.contains("version") => {
                    self.open(&Piece::whole(text), sums)
                }
                Value::String(text) => self.line.pass_over(Skip::of_text(text)),
                _ => {}
            }
        }
    }

    /// The lines in an envelope are counted, and not the envelope's own.
    fn open(&mut self, piece: &Piece, sums: &mut Sums) {
        if self.envelopes == MOST_ENVELOPES {
            return self.line.pass_over(Some(Skip::OverLimit));
        }
        let (joiner, scanner) =
            &mut **self.inner.get_or_insert_with(|| Box::new((Joiner::default(), Self::new(self.envelopes + 1))));
        joiner.join(piece, |text| scanner.push(text, sums));
        self.line.has_record = true;
    }
}

fn record_in(value: &Value) -> Option<Record<'_>> {
    // A collector that parses the record may store 7 as `7.0` or `"7"`.
    let whole =
        |it: &Value| it.as_u64().or_else(|| it.to_string().trim_matches('"').trim_end_matches(".0").parse().ok());
    let is_sound = value.get("count").is_none_or(|count| whole(count).is_some());
    Record::read(&|field| whole(value.get(field)?), &|field| value.get(field)?.as_str()).filter(|_| is_sound)
}

impl InputLine {
    /// The most telling reason is kept.
    fn pass_over(&mut self, skip: Option<Skip>) {
        self.skip = self.skip.max(skip);
    }

    fn end(&mut self, sums: &mut Sums) {
        let Self { has_record, skip } = std::mem::take(self);
        if let Some(skip) = skip.filter(|&skip| !has_record || matches!(skip, Skip::Broken | Skip::OverLimit)) {
            *sums.skipped.entry(skip).or_default() += 1;
        }
    }
}
