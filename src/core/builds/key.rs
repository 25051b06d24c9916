//! Which table a process shares: that of its tightest memory limit, or of the machine.

use super::queue::STALE;
use super::table::LAYOUT;
use crate::call::Call;
use crate::log::System;
use crate::proc::memory::cgroup_limit;
use crate::proc::{Process, cgroup, host};
use crate::text::{hash, mix};

pub const HAS_LIMIT: u64 = 2;
/// A compiler posts its table's key on this file of its session's leader.
const POSTED_ON: &str = "limits";

/// Containers may share System V memory, and each call its own cgroup `/`. The pids and the clock must agree too.
#[inline(never)]
pub fn of(call: &Call<impl System>) -> u64 {
    let key = ["ns/pid", "ns/cgroup", "ns/time"].into_iter().map(|name| namespace(call, name)).fold(LAYOUT, mix);
    let binds = |&(total, _): &(u64, _)| host::memory(call.kernel).is_none_or(|(all, _)| total < all);
    let limit = cgroup_limit(&call.process()).filter(binds);
    limit.map_or(key & !HAS_LIMIT, |(_, group)| mix(key, hash(&group.name)) | HAS_LIMIT) | 1
}

/// To work it out takes a fiftieth of a small compile, so it serves the cgroup's other compilers for as long as a look
/// does. Those in another pid namespace have another leader, and those with another clock another moment.
#[inline(never)]
pub fn recent(call: &Call<impl System>, session: u32) -> u64 {
    let posted_on = Process::with_pid(call.kernel, session).path(POSTED_ON);
    let asker = mix(namespace(call, "ns/cgroup"), cgroup::with_group(&call.process(), "memory", hash).unwrap_or(0));
    let asker = mix(asker, call.kernel.milliseconds() / STALE);
    call.kernel.posted(posted_on.as_c_str(), asker).unwrap_or_else(|| {
        let key = of(call);
        call.kernel.post(posted_on.as_c_str(), asker, key);
        key
    })
}

fn namespace(call: &Call<impl System>, name: &str) -> u64 {
    call.kernel.read_link(call.process().path(name).as_c_str(), &mut [0; 32]).map_or(0, hash)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake::{self, ALL, host};
    use core::time::Duration;

    #[test]
    fn a_posted_key_serves_only_the_same_cgroup_and_session_for_a_moment() {
        let has_limit_after = |path: &str, content: &str, session, milliseconds| {
            let process = fake::Process::start(host(2).with("/sys/fs/cgroup/memory.max", "max"), ALL, ALL, "");
            assert_eq!(recent(&process.call(), 1), of(&process.call()));
            let tree = process.kernel.tree.take().with("/sys/fs/cgroup/memory.max", "4096").with(path, content);
            process.kernel.tree.replace(tree.with("/sys/fs/cgroup/moved/cgroup.procs", ""));
            process.kernel.now.update(|now| now + Duration::from_millis(milliseconds));
            assert_ne!(of(&process.call()) & HAS_LIMIT, 0);
            recent(&process.call(), session) & HAS_LIMIT != 0
        };
        assert!(!has_limit_after("/other", "", 1, STALE - 1));
        assert!(has_limit_after("/other", "", 1, STALE));
        assert!(has_limit_after("/other", "", 2, 0));
        assert!(has_limit_after("/proc/self/cgroup", "0::/moved", 1, 0));
        assert!(has_limit_after("/proc/self/ns/cgroup", "cgroup:[7]", 1, 0));
    }
}
