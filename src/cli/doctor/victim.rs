//! Which program the OOM killer ended, and so what would help.

use crate::cgroups::Cgroup;
use crate::tasks::Task;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use tamer_core::text::is_among;
use tamer_core::view::memory::is_sized_by_the_host;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workload {
    /// Too many jobs ran at once. No compiler sizes itself by the machine's memory.
    Build,
    /// It takes a share of the memory that the machine seems to have.
    SizedByHost,
    /// The same, and tamer shows it the limit by default.
    Known,
}

const PROGRAMS: [(Workload, &str); 3] = [
    (Workload::Build, "make gmake ninja samu cargo cmake xargs parallel"),
    (
        Workload::Build,
        "cc1* f951 lto1* as ld ld.* collect2 mold *-ld clang* rustc rust-lld nvcc cicc ptxas compile link",
    ),
    (Workload::SizedByHost, "unsquashfs xz"),
];

pub struct Victim {
    /// `None` where the kernel's log may not be read, or has moved on.
    pub name: Option<String>,
    /// Its own memory as it was killed, or 0.
    pub bytes: u64,
    pub workload: Option<Workload>,
}

impl Victim {
    /// The last one in `cgroup`. Where it is no program that is known, a build that still runs there is taken for it.
    pub fn of(cgroup: &Cgroup, log: &KernelLog) -> Self {
        let (name, bytes) = log.0.get_or_init(read_victims).get(&cgroup.name).cloned().unzip();
        let running = || cgroup.pids().into_iter().filter_map(Task::with_id).filter_map(|task| workload(&task.name()));
        let workload = name.as_deref().and_then(workload).or_else(|| running().find(|&it| it == Workload::Build));
        Self { name, bytes: bytes.unwrap_or(0), workload }
    }
}

fn workload(program: &str) -> Option<Workload> {
    let listed = PROGRAMS.iter().find(|(_, names)| is_among(names, program.as_bytes())).map(|&(workload, _)| workload);
    listed.or(is_sized_by_the_host(program.as_bytes()).then_some(Workload::Known))
}

/// The name and the size of the last victim in each cgroup, read once and only if needed.
#[derive(Default)]
pub struct KernelLog(OnceCell<BTreeMap<String, (String, u64)>>);

/// Each read of `/dev/kmsg` gives one record, and takes nothing from other readers.
fn read_victims() -> BTreeMap<String, (String, u64)> {
    let (mut victims, mut record, mut last) = (BTreeMap::new(), [0; 8192], None);
    let Ok(mut log) = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg") else {
        return victims;
    };
    loop {
        match log.read(&mut record) {
            Ok(len @ 1..) => {
                let record = String::from_utf8_lossy(&record[..len]);
                last = parse(&record).or(last);
                if let Some((bytes, (cgroup, name))) = size_of(&record).and_then(|bytes| Some((bytes, last.take()?))) {
                    victims.insert(cgroup, (name, bytes));
                }
            }
            // Records were overwritten meanwhile.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            _ => return victims,
        }
    }
}

/// `PREFIX;oom-kill:constraint=…,task_memcg=CGROUP,task=NAME,pid=PID,uid=UID`, with `\x5c` for a backslash.
fn parse(record: &str) -> Option<(String, String)> {
    let (_, fields) = record.split_once(';')?.1.strip_prefix("oom-kill:")?.split_once(",task_memcg=")?;
    let (cgroup, name) = fields.rsplit_once(",pid=")?.0.rsplit_once(",task=")?;
    Some((cgroup.replace(r"\x5c", r"\"), name.into()))
}

/// The next record has `Killed process PID (NAME) total-vm:…kB, anon-rss:…kB, …`.
fn size_of(record: &str) -> Option<u64> {
    record.rsplit_once(" anon-rss:")?.1.split_once("kB")?.0.parse::<u64>().ok()?.checked_mul(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_summary_names_the_cgroup_and_the_program() {
        let record = r"6,912,5100,-;oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg=/ci,task_memcg=/ci/a\x5cx2db.scope,task=cc1plus,pid=77,uid=0";
        assert_eq!(parse(record), Some((r"/ci/a\x2db.scope".into(), "cc1plus".into())));
        assert_eq!(parse("3,913,5101,-;Memory cgroup out of memory: Killed process 77 (cc1plus)"), None);
        assert_eq!(size_of("3,913,5101,-;Killed process 77 (a) total-vm:9kB, anon-rss:2kB, file-rss:4kB"), Some(2048));
    }
}
