//! Where a cgroup is in the file system.

use crate::text::{Text, commas, split_once};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

/// One line of `/proc/PID/cgroup`: `ID:CONTROLLERS:PATH`, with no controllers for version 2.
///
/// Gives the path if that hierarchy has, or may have, `controller`.
pub fn parse_membership<'a>(line: &'a [u8], controller: &str) -> Option<(Version, &'a [u8])> {
    let (controllers, path) = split_once(split_once(line, b':')?.1, b':')?;
    let version = if controllers.is_empty() { Version::V2 } else { Version::V1 };
    let relevant = version == Version::V2 || commas(controllers).any(|name| name == controller.as_bytes());
    (relevant && path.starts_with(b"/")).then(|| (version, path.strip_suffix(b"/").unwrap_or(path)))
}

/// One line of `/proc/PID/mountinfo`, with spaces and the like as `\040`:
///
/// `ID PARENT DEVICE ROOT MOUNT-POINT OPTIONS [TAG...] - TYPE SOURCE SUPER-OPTIONS`
pub struct Mount<'a> {
    root: &'a [u8],
    point: &'a [u8],
}

impl<'a> Mount<'a> {
    /// `None` unless the line mounts the hierarchy of `controller`.
    pub fn parse(line: &'a [u8], version: Version, controller: &str) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let (root, point) = (fields.nth(3)?, fields.next()?);
        fields.find(|field| *field == b"-")?;
        let wanted = match (version, fields.next()?) {
            (Version::V2, b"cgroup2") => true,
            (Version::V1, b"cgroup") => commas(fields.nth(1)?).any(|option| option == controller.as_bytes()),
            _ => false,
        };
        wanted.then(|| Self { root: root.strip_suffix(b"/").unwrap_or(root), point })
    }

    /// What is left of `group` below this mount's root, if the mount shows it. The top group is the empty path.
    pub fn below<'g>(&self, group: &'g [u8]) -> Option<&'g [u8]> {
        let rest = unescape(self.root).try_fold(group, |rest, byte| rest.strip_prefix(&[byte]))?;
        // A group outside the reader's cgroup namespace has `..` in its path.
        let outside = rest.split(|&byte| byte == b'/').any(|part| part == b"..");
        (matches!(rest, [] | [b'/', ..]) && !outside).then_some(rest)
    }

    pub fn write_point<const N: usize>(&self, to: &mut Text<N>) -> Option<()> {
        to.truncate(0);
        unescape(self.point).try_for_each(|byte| to.push(&[byte]))
    }
}

fn unescape(mut field: &[u8]) -> impl Iterator<Item = u8> {
    core::iter::from_fn(move || {
        let (byte, rest) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | (c & 7), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return None,
        };
        field = rest;
        Some(byte)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_controller_is_matched_by_its_whole_name() {
        assert_eq!(parse_membership(b"3:cpuset:/a", "cpu"), None);
        assert_eq!(parse_membership(b"4:cpuacct,cpu:/a:b", "cpu"), Some((Version::V1, &b"/a:b"[..])));
        assert!(Mount::parse(b"1 2 0:3 / /c rw - cgroup cgroup rw,cpuacct", Version::V1, "cpu").is_none());
    }

    #[test]
    fn a_mount_shows_only_its_own_subtree() {
        let mount = Mount::parse(b"1 2 0:3 /job /c rw shared:4 - cgroup2 none rw", Version::V2, "cpu").unwrap();
        assert_eq!(mount.below(b"/job/step"), Some(&b"/step"[..]));
        assert_eq!(mount.below(b"/job2"), None);
        assert_eq!(mount.below(b"/job/../other"), None);
    }

    proptest! {
        #![proptest_config(crate::fixture::seeded())]

        #[test]
        fn the_kernels_escapes_are_undone(path in "[a 0\t\n\\\\/]{0,20}") {
            let escape = |c: char| if " \t\n\\".contains(c) { format!("\\{:03o}", c as u8) } else { c.into() };
            let escaped: String = path.chars().map(escape).collect();
            prop_assert_eq!(unescape(escaped.as_bytes()).collect::<Vec<_>>(), path.as_bytes());
        }
    }
}
