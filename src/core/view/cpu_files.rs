//! The files that list CPUs, cut down to the view. Each function gives `None` where the real file should stand.

use super::shares::View;
use crate::cpus::{Cpus, List, parse_list};
use crate::proc::lines::{Lines, Piece, Source};
use crate::text::{hex, number, split_once};
use core::fmt::{self, Write};

/// A file's new content.
pub struct Output<'a> {
    pub buffer: &'a mut [u8],
    pub len: usize,
}

impl Output<'_> {
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.buffer.get_mut(self.len..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.len += bytes.len();
        Some(())
    }

    pub(crate) fn put_piece(&mut self, piece: &Piece) -> Option<()> {
        self.put(piece.bytes)?;
        self.put(if piece.ends_line { b"\n" } else { b"" })
    }

    pub fn written(&self) -> &[u8] {
        self.buffer.get(..self.len).unwrap_or_default()
    }
}

impl Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes()).ok_or(fmt::Error)
    }
}

const BUFFER: usize = 1024;

/// Of a list such as `1,33`, the CPUs that are in the view.
#[inline(never)]
pub fn write_sibling_list(view: &View<impl Cpus + ?Sized>, real: &mut dyn Source, to: &mut Output) -> Option<()> {
    Lines::new(real, &mut [0; 128]).find(|list| {
        let is_sibling =
            |cpu: &usize| parse_list(list).is_some_and(|mut ranges| ranges.any(|range| range.contains(cpu)));
        writeln!(to, "{}", List(view.cpus().filter(is_sibling))).ok()
    })
}

/// The same for a mask in hexadecimal, with a comma after every 32 bits.
#[inline(never)]
pub fn write_sibling_mask(view: &View<impl Cpus + ?Sized>, real: &mut dyn Source, to: &mut Output) -> Option<()> {
    Lines::new(real, &mut [0; BUFFER]).find(|mask| {
        let groups = mask.split(|&byte| byte == b',');
        for (group, index) in groups.clone().zip((0..groups.count()).rev()) {
            let shown = (0..32).filter(|bit| view.has(index * 32 + bit)).fold(0, |bits, bit| bits | 1u64 << bit);
            write!(to, "{:01$x}{2}", hex(group)? & shown, group.len(), if index > 0 { ',' } else { '\n' }).ok()?;
        }
        Some(())
    })
}

/// `/proc/stat` has a line `cpu TIMES...` for the total, then `cpuN TIMES...` for each CPU, then others.
#[inline(never)]
pub fn write_stat(view: &View<impl Cpus + ?Sized>, real: &mut dyn Source, to: &mut Output) -> Option<()> {
    let (mut buffer, mut keep, mut kept) = ([0; BUFFER], true, 0);
    let mut lines = Lines::new(real, &mut buffer);
    while let Some(piece) = lines.next_piece() {
        if piece.starts_line {
            let cpu = piece.bytes.strip_prefix(b"cpu").and_then(|rest| number(split_once(rest, b' ')?.0));
            keep = cpu.is_none_or(|cpu| view.has(cpu));
            kept += usize::from(keep && cpu.is_some());
        }
        if keep {
            to.put_piece(&piece)?;
        }
    }
    (kept == view.size()).then_some(())
}

/// A CPU's `physical id` and `core id`.
pub type Position = [u32; 2];

/// `/proc/cpuinfo` has a stanza of `KEY<tabs>: VALUE` lines for each CPU, from `processor` to an empty line.
fn field<'a>(piece: &Piece<'a>) -> Option<(&'a [u8], u32)> {
    let (key, value) = split_once(piece.bytes, b':').filter(|_| piece.starts_line && piece.ends_line)?;
    Some((key.trim_ascii_end(), number(value)?))
}

/// Fills `positions`, one for each CPU of the view.
#[inline(never)]
pub fn read_positions(
    view: &View<impl Cpus + ?Sized>,
    real: &mut dyn Source,
    positions: &mut [Position],
) -> Option<()> {
    let (mut buffer, mut unfilled, mut current) = ([0; BUFFER], positions.iter_mut(), None::<&mut Position>);
    let mut lines = Lines::new(real, &mut buffer);
    while let Some(piece) = lines.next_piece() {
        match (field(&piece), &mut current) {
            (Some((b"processor", cpu)), _) if view.has(cpu as usize) => current = Some(unfilled.next()?),
            // The kernel makes each stanza as it is read, which is slow on a wide host.
            (Some((b"processor", _)), _) if unfilled.len() == 0 => break,
            (Some((b"processor", _)), _) => current = None,
            (Some((b"physical id", id)), Some([package, _])) => *package = id,
            (Some((b"core id", id)), Some([_, core])) => *core = id,
            _ => {}
        }
    }
    // Under lxcfs the stanzas are renumbered, and the view may not be among them.
    (unfilled.len() == 0).then_some(())
}

/// Keeps the view's stanzas. `siblings` and `cpu cores` must agree with them, or MKL silently runs one thread.
///
/// Programs divide one by the other, so where only some cores show a second thread, `siblings` is rounded up as if all
/// did. Otherwise zstd takes every thread for a core.
#[inline(never)]
pub fn write_cpuinfo(
    view: &View<impl Cpus + ?Sized>,
    positions: &[Position],
    real: &mut dyn Source,
    to: &mut Output,
) -> Option<()> {
    let (mut buffer, mut keep, mut kept, mut package) = ([0; BUFFER], true, 0, 0);
    let mut counted_cores = None;
    let mut lines = Lines::new(real, &mut buffer);
    while let Some(piece) = lines.next_piece() {
        let in_package = || positions.iter().enumerate().filter(move |(_, position)| position[0] == package);
        let is_first_of_core = |&(index, position): &(usize, _)| !positions.iter().take(index).any(|p| p == position);
        match field(&piece) {
            Some((key @ (b"siblings" | b"cpu cores"), _)) if keep => {
                let known = counted_cores.filter(|&(counted, _)| counted == package).map(|(_, cores)| cores);
                let cores = known.unwrap_or_else(|| in_package().filter(is_first_of_core).count());
                counted_cores = Some((package, cores));
                let threads = in_package().count().checked_next_multiple_of(cores)?;
                to.put(key)?;
                writeln!(to, "\t: {}", if key == b"siblings" { threads } else { cores }).ok()?;
            }
            other => {
                match other {
                    Some((b"processor", cpu)) => {
                        keep = view.has(cpu as usize);
                        kept += usize::from(keep);
                    }
                    Some((b"physical id", id)) => package = id,
                    _ => {}
                }
                if keep {
                    to.put_piece(&piece)?;
                }
            }
        }
        keep |= piece.starts_line && piece.bytes.is_empty();
    }
    (kept == view.size()).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{mask, seeded, written};
    use proptest::prelude::*;

    /// Two packages of two cores of two threads, numbered as Intel hosts are.
    fn stanza(cpu: usize, siblings: usize, cores: usize) -> String {
        let (package, core, flags) = (cpu / 2 % 2, cpu % 2, "avx ".repeat(600));
        format!(
            "processor\t: {cpu}\nphysical id\t: {package}\nsiblings\t: {siblings}\ncore id\t\t: {core}\n\
             cpu cores\t: {cores}\nflags\t\t: {flags}\n\n"
        )
    }

    fn cpuinfo(real: &str, cpus: &[usize]) -> Option<String> {
        let (allowed, mut positions) = (mask(cpus.iter().copied()), vec![[0; 2]; cpus.len()]);
        let view = View::new(&allowed[..], cpus.len());
        read_positions(&view, &mut real.as_bytes(), &mut positions)?;
        written(|to| write_cpuinfo(&view, &positions, &mut real.as_bytes(), to))
    }

    fn host() -> String {
        (0..8).map(|cpu| stanza(cpu, 4, 2)).collect()
    }

    #[test]
    fn siblings_and_cores_agree_with_the_view() {
        assert_eq!(cpuinfo(&host(), &[0, 2, 4]).unwrap(), stanza(0, 2, 1) + &stanza(2, 1, 1) + &stanza(4, 2, 1));
        assert_eq!(cpuinfo(&host(), &[0, 1, 2, 3, 4, 5, 6, 7]).unwrap(), host());
    }

    #[test]
    fn lines_outside_the_stanzas_are_kept() {
        let arm = "processor\t: 0\nBogoMIPS\t: 50.00\n\nprocessor\t: 1\nBogoMIPS\t: 50.00\n\nHardware\t: BCM2835\n";
        assert_eq!(cpuinfo(arm, &[0]).unwrap(), "processor\t: 0\nBogoMIPS\t: 50.00\n\nHardware\t: BCM2835\n");
    }

    #[test]
    fn a_file_without_the_views_cpus_stands() {
        assert_eq!(cpuinfo(&host(), &[7, 8]), None);
        assert_eq!(cpuinfo("", &[0]), None);
    }

    #[test]
    fn stat_keeps_the_total_and_the_view() {
        let allowed = mask([1, 10]);
        let mut real = &b"cpu  9 9\ncpu0 1 1\ncpu1 2 2\ncpu10 3 3\nintr 5\n"[..];
        let text = written(|to| write_stat(&View::new(&allowed[..], 1), &mut real, to)).unwrap();
        assert_eq!(text, "cpu  9 9\ncpu1 2 2\nintr 5\n");
    }

    #[test]
    fn a_part_of_the_second_threads_still_shows_two_to_a_core() {
        assert!(cpuinfo(&host(), &[0, 1, 4]).unwrap().starts_with(&stanza(0, 4, 2)));
    }

    #[test]
    fn siblings_outside_the_view_are_left_out() {
        let allowed = mask(0..64);
        let view = View::new(&allowed[..], 3);
        assert_eq!(written(|to| write_sibling_list(&view, &mut &b"1,33\n"[..], to)).unwrap(), "1\n");
        assert_eq!(written(|to| write_sibling_mask(&view, &mut &b"02,00000002\n"[..], to)).unwrap(), "00,00000002\n");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn cpuinfo_lists_exactly_the_view(cpus in prop::collection::btree_set(0..8usize, 1..8)) {
            let cpus: Vec<_> = cpus.into_iter().collect();
            let text = cpuinfo(&host(), &cpus).unwrap();
            let listed = text.lines().filter_map(|line| line.strip_prefix("processor\t: ")?.parse().ok());
            prop_assert_eq!(listed.collect::<Vec<usize>>(), cpus);
        }
    }
}
