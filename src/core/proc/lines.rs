//! Reads a file of any size, line by line, through a small buffer.

use core::ops::Range;

pub trait Source {
    /// Zero at the end of the file, or after an error.
    fn read(&mut self, buffer: &mut [u8]) -> usize;

    /// As much of `buffer` as the file fills from `offset` on.
    fn read_at<'a>(&self, offset: u64, buffer: &'a mut [u8]) -> &'a [u8];
}

/// A line without its terminator, or a part of one that is longer than the buffer.
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    pub starts_line: bool,
    pub ends_line: bool,
}

pub struct Lines<'a> {
    source: &'a mut dyn Source,
    buffer: &'a mut [u8],
    unread: Range<usize>,
    terminator: u8,
    at_line_start: bool,
}

impl<'a> Lines<'a> {
    pub fn new(source: &'a mut dyn Source, buffer: &'a mut [u8]) -> Self {
        Self { source, buffer, unread: 0..0, terminator: b'\n', at_line_start: true }
    }

    pub fn ended_by(self, terminator: u8) -> Self {
        Self { terminator, ..self }
    }

    pub fn next_piece(&mut self) -> Option<Piece<'_>> {
        let (len, ends_line) = loop {
            if let Some(len) = self.buffer.get(self.unread.clone())?.iter().position(|&b| b == self.terminator) {
                break (len, true);
            }
            let len = self.unread.len();
            if len == self.buffer.len() {
                break (len, false);
            }
            self.buffer.copy_within(self.unread.clone(), 0);
            let added = self.source.read(self.buffer.get_mut(len..)?);
            self.unread = 0..len + added;
            match (len, added) {
                (0, 0) => return None,
                (_, 0) => break (len, true),
                _ => {}
            }
        };
        let start = self.unread.start;
        self.unread.start = self.unread.end.min(start + len + 1);
        let starts_line = core::mem::replace(&mut self.at_line_start, ends_line);
        Some(Piece { bytes: self.buffer.get(start..start + len)?, starts_line, ends_line })
    }

    /// The first answer that `parse` gives. Overlong lines are passed over: half a number or path would be a wrong one.
    pub fn find<T>(&mut self, mut parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        loop {
            if let Piece { bytes, starts_line: true, ends_line: true } = self.next_piece()?
                && let Some(found) = parse(bytes)
            {
                return Some(found);
            }
        }
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&[u8])) {
        self.find::<()>(|line| {
            visit(line);
            None
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn exactly_the_lines_that_fit_are_read(text in "[ab\n]{0,60}", size in 1..12usize) {
            let mut found = Vec::new();
            Lines::new(&mut text.as_bytes(), &mut vec![0; size]).for_each(|line| found.push(line.to_vec()));
            let expected: Vec<_> = text.lines().filter(|line| line.len() < size).map(str::as_bytes).collect();
            prop_assert_eq!(found, expected);
        }

        #[test]
        fn the_pieces_add_up_to_the_file(text in "([ab]{0,20}\n){0,6}", size in 1..12usize) {
            let (mut source, mut buffer, mut joined) = (text.as_bytes(), vec![0; size], Vec::new());
            let mut lines = Lines::new(&mut source, &mut buffer);
            while let Some(piece) = lines.next_piece() {
                joined.extend(piece.bytes);
                joined.extend(piece.ends_line.then_some(b'\n'));
            }
            prop_assert_eq!(joined, text.as_bytes());
        }
    }
}
