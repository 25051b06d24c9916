//! A line of `mountinfo`, then a line of `/proc/PID/cgroup`.
#![no_main]

use tamer_core::proc::mounts::{Mount, parse_membership};
use tamer_core::text::{Text, split_once};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((mount, membership)) = split_once(input, b'\n')
        && let Some((version, group)) = parse_membership(membership, "cpu")
        && let Some(mount) = Mount::parse(mount, version, "cpu")
    {
        mount.write_point(&mut Text::<64>::new());
        assert!(mount.below(group).is_none_or(|below| group.ends_with(below) && !below.ends_with(b"/..")));
    }
});
