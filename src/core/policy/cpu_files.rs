//! The files that list CPUs, cut down to the view. Each function gives `None` where the real file should stand.

use super::view::View;
use crate::cpus::{Cpus, List};
use crate::limits::host::ONLINE;
use crate::limits::lines::{Lines, Piece, Source};
use crate::text::{number, split_once};
use core::ffi::CStr;
use core::fmt::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuFile {
    Online,
    Present,
    Cpuinfo,
    /// For libuv alone: monitors keep one descriptor and read it again, so they need the live file.
    Stat,
}

impl CpuFile {
    /// The file that `path` may be, by its last part.
    #[inline]
    pub fn suggested_by(path: &[u8]) -> Option<Self> {
        let (file, folder) = match path {
            [folder @ .., b'o', b'n', b'l', b'i', b'n', b'e'] => (Self::Online, folder),
            [folder @ .., b'p', b'r', b'e', b's', b'e', b'n', b't'] => (Self::Present, folder),
            [folder @ .., b'c', b'p', b'u', b'i', b'n', b'f', b'o'] => (Self::Cpuinfo, folder),
            b"/proc/stat" => return Some(Self::Stat),
            _ => return None,
        };
        matches!(folder, [] | [.., b'/']).then_some(file)
    }

    pub fn path(self) -> &'static CStr {
        match self {
            Self::Online => ONLINE,
            Self::Present => c"/sys/devices/system/cpu/present",
            Self::Cpuinfo => c"/proc/cpuinfo",
            Self::Stat => c"/proc/stat",
        }
    }
}

pub trait Output: Write {
    fn put(&mut self, bytes: &[u8]) -> Option<()>;

    fn put_piece(&mut self, piece: &Piece) -> Option<()> {
        self.put(piece.bytes)?;
        self.put(if piece.ends_line { b"\n" } else { b"" })
    }
}

const BUFFER: usize = 1024;

pub fn write_list(view: &View<impl Cpus + ?Sized>, to: &mut impl Output) -> Option<()> {
    writeln!(to, "{}", List(view.cpus())).ok()
}

/// `/proc/stat` has a line `cpu TIMES...` for the total, then `cpuN TIMES...` for each CPU, then others.
#[inline(never)]
pub fn write_stat(view: &View<impl Cpus + ?Sized>, real: &mut dyn Source, to: &mut impl Output) -> Option<()> {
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
#[inline(never)]
pub fn write_cpuinfo(
    view: &View<impl Cpus + ?Sized>,
    positions: &[Position],
    real: &mut dyn Source,
    to: &mut impl Output,
) -> Option<()> {
    let (mut buffer, mut keep, mut kept, mut package) = ([0; BUFFER], true, 0, 0);
    let mut counted_cores = None;
    let mut lines = Lines::new(real, &mut buffer);
    while let Some(piece) = lines.next_piece() {
        let in_package = || positions.iter().enumerate().filter(move |(_, position)| position[0] == package);
        let is_first_of_core = |&(index, position): &(usize, _)| !positions.iter().take(index).any(|p| p == position);
        match field(&piece) {
            Some((b"siblings", _)) if keep => writeln!(to, "siblings\t: {}", in_package().count()).ok()?,
            Some((b"cpu cores", _)) if keep => {
                let known = counted_cores.filter(|&(counted, _)| counted == package).map(|(_, cores)| cores);
                let cores = known.unwrap_or_else(|| in_package().filter(is_first_of_core).count());
                counted_cores = Some((package, cores));
                writeln!(to, "cpu cores\t: {cores}").ok()?;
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
    use crate::fixture::{mask, seeded};
    use proptest::prelude::*;

    impl Output for String {
        fn put(&mut self, bytes: &[u8]) -> Option<()> {
            self.push_str(str::from_utf8(bytes).ok()?);
            Some(())
        }
    }

    /// Two packages of two cores of two threads, numbered as Intel hosts are.
    fn stanza(cpu: usize, siblings: usize, cores: usize) -> String {
        let (package, core, flags) = (cpu / 2 % 2, cpu % 2, "avx ".repeat(600));
        format!(
            "processor\t: {cpu}\nphysical id\t: {package}\nsiblings\t: {siblings}\ncore id\t\t: {core}\n\
             cpu cores\t: {cores}\nflags\t\t: {flags}\n\n"
        )
    }

    fn cpuinfo(real: &str, cpus: &[usize]) -> Option<String> {
        let (allowed, mut positions, mut text) = (mask(cpus.iter().copied()), vec![[0; 2]; cpus.len()], String::new());
        let view = View::new(&allowed[..], cpus.len());
        read_positions(&view, &mut real.as_bytes(), &mut positions)?;
        write_cpuinfo(&view, &positions, &mut real.as_bytes(), &mut text).map(|()| text)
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
        let (allowed, mut text) = (mask([1, 10]), String::new());
        let mut real = &b"cpu  9 9\ncpu0 1 1\ncpu1 2 2\ncpu10 3 3\nintr 5\n"[..];
        write_stat(&View::new(&allowed[..], 1), &mut real, &mut text).unwrap();
        assert_eq!(text, "cpu  9 9\ncpu1 2 2\nintr 5\n");
    }

    #[test]
    fn only_a_whole_last_part_suggests_a_file() {
        assert_eq!(CpuFile::suggested_by(b"cpuinfo"), Some(CpuFile::Cpuinfo));
        assert_eq!(CpuFile::suggested_by(b"/sys//devices/system/cpu/online"), Some(CpuFile::Online));
        assert_eq!(CpuFile::suggested_by(b"/data/represent"), None);
        assert_eq!(CpuFile::suggested_by(b"/proc/1/stat"), None);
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
