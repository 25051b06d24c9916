//! Byte strings without a heap.

use arrayvec::ArrayVec;
use core::ffi::CStr;
use core::fmt::{self, Write};
use core::str::FromStr;

/// A byte string of fewer than `N` bytes: an `ArrayVec` that keeps a NUL after its end, for the kernel.
#[derive(Clone, Default, derive_more::Debug, derive_more::Display, PartialEq, Eq)]
#[debug("{}", Lossy(self))]
#[display("{}", Lossy(self))]
pub struct Text<const N: usize>(ArrayVec<u8, N>);

impl<const N: usize> Text<N> {
    #[inline(always)]
    pub const fn new() -> Self {
        Self(ArrayVec::new_const())
    }

    /// The end of `bytes`, after "..." where the whole does not fit.
    pub fn tail_of(bytes: &[u8]) -> Self {
        let mut text = Self::new();
        if text.push(bytes).is_none() {
            text.push(b"...");
            text.push(bytes.get(bytes.len().saturating_sub(text.room())..).unwrap_or_default());
        }
        text
    }

    /// What `value` displays as, ended by "..." where the whole does not fit.
    pub fn of(value: impl fmt::Display) -> Self {
        let mut text = Self::new();
        if write!(text, "{value}").is_err() {
            text.truncate(N.saturating_sub(4));
            text.push(b"...");
        }
        text
    }

    /// Appends all of `bytes`, or nothing.
    pub fn push(&mut self, bytes: &[u8]) -> Option<()> {
        (bytes.len() <= self.room()).then_some(())?;
        self.0.pop();
        self.0.try_extend_from_slice(bytes).ok()?;
        self.0.try_push(0).ok()
    }

    /// Appends all of `parts`, or nothing.
    pub fn push_all(&mut self, parts: &[&[u8]]) -> Option<()> {
        (parts.iter().map(|part| part.len()).sum::<usize>() <= self.room()).then_some(())?;
        parts.iter().try_for_each(|part| self.push(part))
    }

    /// It takes less of a hook's stack than `write!`.
    pub fn push_number(&mut self, number: u32) -> Option<()> {
        self.push(itoa::Buffer::new().format(number).as_bytes())
    }

    pub fn set(&mut self, bytes: &[u8]) -> Option<()> {
        self.truncate(0);
        self.push(bytes)
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len.saturating_add(1));
        self.push(b"");
    }

    pub fn room(&self) -> usize {
        N.saturating_sub(self.len() + 1)
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

impl<const N: usize> core::ops::Deref for Text<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.split_last().map_or(&[], |(_, text)| text)
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes()).ok_or(fmt::Error)
    }
}

/// Displays bytes as people say them: `450 MiB`, `1.5 GiB`.
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0 >> 20, (self.0 >> 20) * 10 / 1024) {
            (mib @ ..1024, _) => write!(f, "{mib} MiB"),
            (_, tenths) if tenths % 10 == 0 => write!(f, "{} GiB", tenths / 10),
            (_, tenths) => write!(f, "{}.{} GiB", tenths / 10, tenths % 10),
        }
    }
}

/// Says whether any string of some list meets a test.
pub type Any<'a> = &'a dyn Fn(&dyn Fn(&[u8]) -> bool) -> bool;

/// Displays bytes as `String::from_utf8_lossy` would.
pub struct Lossy<'a>(pub &'a [u8]);

impl fmt::Display for Lossy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            f.write_str(chunk.valid())?;
            f.write_str(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" })
        })
    }
}

/// Whether a terminal or a log viewer would act on `c`: controls, line separators and direction overrides.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn write_printable(to: &mut dyn Write, c: char) -> fmt::Result {
    match c {
        _ if !is_unprintable(c) => to.write_char(c),
        '\n' => to.write_str("\\n"),
        ..='\x7f' => write!(to, "\\x{:02x}", u32::from(c)),
        _ => write!(to, "\\u{:04x}", u32::from(c)),
    }
}

pub fn number<T: FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes.trim_ascii()).ok()?.parse().ok()
}

pub fn hex(bytes: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(bytes.trim_ascii()).ok()?, 16).ok()
}

pub fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let mut parts = bytes.splitn(2, move |&byte| byte == separator);
    Some((parts.next()?, parts.next()?))
}

pub fn words(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub fn commas(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// What follows one of `options` in `--jobs=4`, `-j4` or `-skj4`. `switches` are the letters that take no value.
pub fn option_value<'a>(word: &'a [u8], options: &str, switches: &str) -> Option<&'a [u8]> {
    words(options.as_bytes()).find_map(|option| match (option, word) {
        ([b'-', letter], [b'-', cluster @ ..]) => {
            let skipped = cluster.iter().take_while(|byte| switches.as_bytes().contains(byte)).count();
            cluster.get(skipped..)?.strip_prefix(&[*letter])
        }
        _ => word.strip_prefix(option).and_then(|rest| rest.strip_prefix(b"=").or(rest.is_empty().then_some(rest))),
    })
}

pub fn contains(bytes: &[u8], part: &str) -> bool {
    part.is_empty() || bytes.windows(part.len()).any(|window| window == part.as_bytes())
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Whether `name` matches one of the patterns, which have spaces between them.
pub fn is_among(patterns: &str, name: &[u8]) -> bool {
    matches_any(patterns.as_bytes().split(|&byte| byte == b' '), name)
}

pub fn matches_any<'a>(mut patterns: impl Iterator<Item = &'a [u8]>, name: &[u8]) -> bool {
    !name.is_empty() && patterns.any(|pattern| matches(pattern, name))
}

/// `*` is any run of bytes. Letter case does not matter.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    let (mut at, mut star) = ((0, 0), None);
    loop {
        match (pattern.get(at.0), name.get(at.1), star) {
            (None, None, _) => return true,
            (Some(b'*'), _, _) => {
                at.0 += 1;
                star = Some(at);
            }
            (Some(wanted), Some(byte), _) if wanted.eq_ignore_ascii_case(byte) => at = (at.0 + 1, at.1 + 1),
            (_, _, Some((after_star, taken))) if taken < name.len() => {
                at = (after_star, taken + 1);
                star = Some(at);
            }
            _ => return false,
        }
    }
}

/// FNV-1a: it tells names apart, and is no defence against a chosen collision.
pub fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Folds `value` into `hash`. The high bits of the result are the best.
pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(29) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_push_that_does_not_fit_changes_nothing() {
        let mut text = Text::<4>::new();
        assert_eq!(text.push(b"abc"), Some(()));
        assert_eq!(text.push(b"d"), None);
        assert_eq!(text.as_c_str(), c"abc");
    }

    #[test]
    fn a_cut_is_marked() {
        assert_eq!(&*Text::<8>::tail_of(b"/one/two/end"), b".../end");
        assert_eq!(&*Text::<8>::of(format_args!("{}{}", 123456, u64::MAX.count_ones())), b"1234...");
    }

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match pattern.split_first() {
            None => name.is_empty(),
            Some((b'*', rest)) => (0..=name.len()).any(|skip| by_definition(rest, &name[skip..])),
            Some((byte, rest)) => name.first() == Some(byte) && by_definition(rest, &name[1..]),
        }
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn patterns_match_as_defined(pattern in "[ab*]{0,6}", name in "[ab]{0,8}") {
            let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
            prop_assert_eq!(matches(pattern, name), by_definition(pattern, name));
        }

        #[test]
        fn lossy_agrees_with_std(bytes: Vec<u8>) {
            prop_assert_eq!(Lossy(&bytes).to_string(), String::from_utf8_lossy(&bytes));
        }
    }
}
