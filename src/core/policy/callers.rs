//! Which programs and libraries tamer treats apart.

use crate::settings::Settings;
use crate::text::{commas, words};

/// These get the real machine, with no pin moved and no failure logged.
pub const SEE_HOST_PROGRAMS: [&str; 11] = [
    // They show or set real CPU numbers.
    "taskset numactl numastat chrt chcpu cset cpupower tuna irqbalance numad turbostat likwid-*",
    // They describe the hardware.
    "lscpu lstopo* hwloc-* lshw hwinfo inxi cpuid sosreport sos",
    // They show the load of every CPU, and index by the numbers in /proc/stat.
    "top htop atop btop nmon glances vmstat dstat",
    // sysstat, likewise.
    "mpstat iostat pidstat sar sadc sadf",
    // They open an event or a buffer on every CPU.
    "perf perf_* bpftrace bpftool trace-cmd rr",
    // They check that a file is still the one they looked at, and a copy should be a true one.
    "cp install tar rsync",
    // They share the machine out among ranks.
    "mpirun* mpiexec* orterun orted prterun prted prte hydra_* oshrun",
    // They share it out among jobs.
    "srun salloc sbatch slurmd slurmstepd pbs_mom sge_execd condor_startd",
    // They set up containers and services, which must not inherit a view as their cpuset.
    "runc crun conmon podman docker dockerd containerd* crio kubelet apptainer singularity starter starter-suid \
     lxc-* lxcfs systemd systemd-* libvirtd",
    // They report on the host.
    "*_exporter *-exporter collectd telegraf netdata cadvisor zabbix_agent*",
    // It reports both the real machine and the view.
    "tamer",
];

/// Calls made by these get the real machine. They map the topology (hwloc by pinning to every CPU in turn), and they
/// look up what `sched_getcpu` says, so that stays real once one is loaded.
const TOPOLOGY_LIBRARIES: &str = "libhwloc* libnuma.* libnuma-*";

/// Calls made by these get the real machine too: they may have hwloc built in.
const MPI_RUNTIME_LIBRARIES: &str = "libopen-pal* libpmix* libprrte*";

const SHELLS: &str = "sh bash dash ash zsh ksh fish";

/// A program goes by the file that was run and by its `argv[0]`. For a script those are it and its interpreter.
pub type Names<'a> = [&'a [u8]; 2];

/// `TAMER_ONLY` and `TAMER_SKIP`.
pub fn is_selected(settings: &Settings, program: Names) -> bool {
    let listed = |list| program.iter().any(|name| matches_any(commas(list), name));
    (commas(&settings.only).next().is_none() || listed(&settings.only)) && !listed(&settings.skip)
}

pub fn program_sees_host(settings: &Settings, program: Names) -> bool {
    let built_in = || SEE_HOST_PROGRAMS.iter().flat_map(|row| words(row.as_bytes()));
    program.iter().any(|name| matches_any(built_in().chain(commas(&settings.see_host)), name))
}

pub fn library_sees_host(settings: &Settings, library: &[u8]) -> bool {
    // `libfoo` and `libfoo.so` both name `libfoo.so.1`.
    let mut stems = (0..=library.len()).filter_map(|len| match library.split_at_checked(len)? {
        (stem, [] | [b'.', ..]) => Some(stem),
        _ => None,
    });
    maps_topology(library)
        || matches_any(words(MPI_RUNTIME_LIBRARIES.as_bytes()), library)
        || stems.any(|stem| matches_any(commas(&settings.see_host), stem))
}

pub fn maps_topology(library: &[u8]) -> bool {
    matches_any(words(TOPOLOGY_LIBRARIES.as_bytes()), library)
}

pub fn is_shell(program: &[u8]) -> bool {
    matches_any(words(SHELLS.as_bytes()), program)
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn with(name: &str, value: &str) -> Settings {
        let mut settings = Settings::DEFAULT;
        assert!(settings.apply(name.as_bytes(), value.as_bytes()).is_ok());
        settings
    }

    #[test]
    fn only_and_skip_go_by_either_name() {
        let program: Names = [b"train.py", b"python3"];
        assert!(is_selected(&Settings::DEFAULT, program));
        assert!(is_selected(&with("TAMER_ONLY", "java, Python*"), program));
        assert!(!is_selected(&with("TAMER_ONLY", "python"), program));
        assert!(!is_selected(&with("TAMER_SKIP", "*.py"), program));
    }

    #[test]
    fn the_users_list_adds_to_the_built_in_one() {
        let settings = with("TAMER_SEE_HOST", "agent,libtopo");
        assert!(program_sees_host(&settings, [b"agent", b""]) && program_sees_host(&settings, [b"", b"hwloc-bind"]));
        assert!(!program_sees_host(&settings, [b"nproc", b""]));
        assert!(library_sees_host(&settings, b"libtopo.so.2") && library_sees_host(&settings, b"libnuma.so.1"));
        assert!(!library_sees_host(&settings, b"libtopology.so") && !library_sees_host(&settings, b"libnumactl.so"));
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
    }
}
