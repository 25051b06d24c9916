//! Which programs and libraries tamer treats apart.

use crate::kernel::Code;
use crate::proc::launcher::{SHELLS, starts_ranks};
use crate::proc::openmp::OPENBLAS_VARIABLES;
use crate::proc::{Files, Life, Process};
use crate::settings::{Settings, names};
use crate::text::{Any, commas, file_name, is_among, matches_any, option_value};
use core::cell::Cell;

/// These get the real machine, with no pin moved and no failure logged. So do MPI's launchers and each
/// scheduler's own programs, which share the machine out.
pub const SEE_HOST_PROGRAMS: &str = concat!(
    // They show or set real CPU numbers.
    "taskset numactl numastat chrt chcpu cset cpupower tuna irqbalance numad turbostat likwid-* ",
    // It shows and sets real limits.
    "prlimit ",
    // They describe the hardware.
    "lscpu lstopo* hwloc-* lshw hwinfo inxi cpuid sosreport sos ",
    // They show the load of every CPU, and index by the numbers in /proc/stat.
    "top htop atop btop nmon glances vmstat dstat ",
    // They show the host's load to a person.
    "uptime w tload xload procinfo landscape-sysinfo ",
    // sysstat, likewise.
    "mpstat iostat pidstat sar sadc sadf ",
    // They open an event or a buffer on every CPU.
    "perf perf_* bpftrace bpftool trace-cmd rr ",
    // They check that a file is still the one they looked at, and a copy should be a true one.
    "cp install tar rsync ",
    // They set up containers and services, which must not inherit a view as their cpuset.
    "runc crun conmon podman docker dockerd containerd* crio kubelet apptainer singularity starter starter-suid \
     lxc-* lxcfs systemd systemd-* libvirtd ",
    // They report on the host.
    "*_exporter *-exporter collectd telegraf netdata cadvisor zabbix_agent* ",
    // It reports both the real machine and the view.
    "tamer ",
);

/// It sees the host, except where it [is run to count](is_run_to_count).
pub const COUNTING_TOOL: &str = "lscpu";

/// R counts CPUs with `grep`, and other scripts with these.
const COUNTERS: &str = "grep egrep cat awk gawk mawk sed cut getconf nproc lscpu";

pub const ERLANG: &str = "beam.smp beam.*.smp";

/// Something that a caller does, for which it needs answers of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerFlag {
    /// It pins to every CPU in turn, and looks up what `sched_getcpu` says, which stays real once it is loaded.
    MapsTopology,
    /// It may have hwloc built in.
    RunsMpi,
    /// It drops each CPU that the user has named and that is not in its mask.
    PlacesThreads,
    /// With `percpu_arena` it compares the count with `_SC_NPROCESSORS_CONF`.
    IsJemalloc,
    /// It counts the lines of `/proc/stat`, and opens that anew each time.
    CountsInStat,
    /// It can't read its CPU's number from rseq, so a shorter list of `cpuN` folders can't overrun an array.
    RunsScripts,
    /// It takes its share of the cgroup's memory only if that is below the host's.
    ReadsMemoryLimit,
    /// UCX's module for `process_vm_writev`, which first tries that call on its own process.
    TriesMemoryAccess,
    IsOpenMp,
    /// It may pin the thread that starts it: OpenBLAS, or OpenMP where a variable asks for that.
    Binds,
    /// Like an interpreter, it reads its mask only in order to count.
    CountsPastPin,
    /// A script runs it in order to count.
    CountsForScripts,
    /// It gets the real machine. This comes last, for the check below.
    SeesHost,
}

/// The bits above these hold the caller's row in `RULES`, from 1.
const FLAG_BITS: u32 = u16::BITS - (RULES.len() + 1).next_power_of_two().ilog2();
const _: () = assert!((CallerFlag::SeesHost as u32) < FLAG_BITS, "each flag needs a bit of `CallerFlags`");

/// A caller is known by its file's name, or by a function that it exports where it is built into another.
const RUNTIMES: [(CallerFlag, &str, &str); 13] = [
    (CallerFlag::MapsTopology, TOPOLOGY_LIBRARIES, ""),
    (CallerFlag::RunsMpi, "libopen-pal* libpmix* libprrte*", ""),
    (CallerFlag::PlacesThreads, "libgomp* libomp* libiomp*", "GOMP_parallel"),
    (CallerFlag::IsJemalloc, "libjemalloc*", "mallctl je_mallctl _rjem_mallctl"),
    (CallerFlag::CountsInStat, "deno", "uv_cpu_info"),
    (CallerFlag::RunsScripts, "python* libpython* perl* libperl* Glob.so ruby* libruby* libR.so php* ls find", ""),
    (CallerFlag::RunsScripts, SHELLS, ""),
    (CallerFlag::ReadsMemoryLimit, "libjvm* libj9prt* libcoreclr* libclrgc*", ""),
    (CallerFlag::TriesMemoryAccess, "libuct_cma*", ""),
    (CallerFlag::IsOpenMp, OPENMP_FILES, ""),
    (CallerFlag::Binds, OPENBLAS_FILES, ""),
    (CallerFlag::CountsPastPin, "libjvm* libjulia* libtbb*", ""),
    (CallerFlag::CountsForScripts, COUNTERS, ""),
];

pub const OPENMP_FILES: &str = "libgomp* libomp.* libomp-* libiomp*";
/// Only a build with affinity pins its threads. Some distributions install it under R's name, or the general one.
pub const OPENBLAS_FILES: &str = "libopenblas* libscipy_openblas* libblas.* libRblas.*";
pub const TOPOLOGY_LIBRARIES: &str = "libhwloc* libnuma.* libnuma-*";

/// Why a caller does not get the usual count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Its idle threads spin, so a second one would only burn a quota of 1. It cuts a size that the user has set in
    /// these variables down to the count, so it gets that size. In a launcher's rank it gets the rank's part.
    Spins(&'static str),
    /// With 2, Java starts a thread for each `CompletableFuture`. It applies a quota by itself.
    AtLeastThree,
    /// CPython sizes its pools of threads by the count, though they wait for I/O and use no CPU. joblib asks through it.
    Python,
}

const RULES: [(Rule, &str, &str); 5] = [
    (Rule::Spins(OPENBLAS_VARIABLES), "libopenblas* libscipy_openblas*", "openblas_set_num_threads"),
    (Rule::Spins("MKL_NUM_THREADS OMP_NUM_THREADS"), "libmkl_* libtorch_cpu*", ""),
    (Rule::Spins(""), "libgomp* libomp* libiomp* libblis*", "GOMP_parallel"),
    (Rule::AtLeastThree, "libjvm* libj9prt*", ""),
    (Rule::Python, "libpython*", "PyEval_GetGlobals"),
];

#[derive(Clone, Copy, Default)]
pub struct CallerFlags(pub u16);

impl CallerFlags {
    pub fn of(name: &[u8], code: Option<&impl Code>) -> Self {
        let exports =
            |functions: &str| functions.split_ascii_whitespace().any(|it| code.is_some_and(|code| code.defines(it)));
        let is_caller = |files: &str, functions: &str| is_among(files, name) || exports(functions);
        let matching = RUNTIMES.iter().filter(|(_, files, functions)| is_caller(files, functions));
        let rule = RULES.iter().position(|(_, files, functions)| is_caller(files, functions));
        let row = rule.map_or(0, |index| index as u16 + 1) << FLAG_BITS;
        Self(matching.fold(row, |caller_flags, &(flag, ..)| caller_flags | 1 << flag as u8))
    }

    pub fn count_rule(self) -> Option<Rule> {
        RULES.get(usize::from(self.0 >> FLAG_BITS).checked_sub(1)?).map(|row| row.0)
    }

    pub fn has(self, flag: CallerFlag) -> bool {
        self.0 >> flag as u8 & 1 == 1
    }

    pub fn set(&mut self, flag: CallerFlag, has_it: bool) {
        self.0 = self.0 & !(1 << flag as u8) | u16::from(has_it) << flag as u8;
    }

    pub fn is_interpreter(self) -> bool {
        self.has(CallerFlag::RunsScripts)
            || self.has(CallerFlag::CountsInStat)
            || self.count_rule() == Some(Rule::Python)
    }

    pub fn sees_host(self) -> bool {
        self.has(CallerFlag::SeesHost) || self.has(CallerFlag::PlacesThreads)
    }
}

/// A program goes by the file that was run and by its `argv[0]`. For a script those are it and its interpreter.
pub type Names<'a> = [&'a [u8]; 2];

/// `TAMER_ONLY` and `TAMER_SKIP`.
pub fn is_selected(settings: &Settings, program: Names) -> bool {
    let listed = |list: &[u8]| !list.is_empty() && program.iter().any(|name| matches_any(names(list), name));
    (settings.only.is_empty() || listed(&settings.only) || names(&settings.only).next().is_none())
        && !listed(&settings.skip)
}

pub fn program_sees_host(settings: &Settings, program: Names) -> bool {
    let is_built_in = |name| is_among(SEE_HOST_PROGRAMS, name) || starts_ranks(name);
    program.iter().any(|name| is_built_in(name) || matches_any(names(&settings.see_host), name))
}

/// By the time that Erlang's emulator starts, every `+S`, `+SP` and `+SDcpu` of the user's has become an argument,
/// whether from a flag, a variable or `vm.args`. Its own arguments end at `--`, and `-SDio` counts threads that only wait.
pub fn sets_erlang_schedulers(has_argument: Any) -> bool {
    let has_ended = Cell::new(false);
    has_argument(&|argument| {
        has_ended.set(has_ended.get() || argument == b"--");
        !has_ended.get() && argument.starts_with(b"-S") && !argument.starts_with(b"-SDio")
    })
}

/// `lscpu --parse=core` lists cores without their CPUs, which is no use but to count them. GNU parallel runs plain
/// `lscpu` to count, and gives a job that it starts a `PARALLEL_SEQ`.
#[inline(never)]
pub fn is_run_to_count(settings: &Settings, program: Names, process: &Process<impl Files>, is_job: bool) -> bool {
    let is_parallel =
        |ancestor: Process<_>| ancestor.script(|it| is_among("parallel sem", file_name(it))) == Some(true);
    let only_counts = |argument: &[u8]| {
        let columns = option_value(argument, "--parse -p", "").map(|it| it.strip_prefix(b"=").unwrap_or(it))?;
        Some(!columns.is_empty() && commas(columns).all(|column| is_among("core socket", column)))
    };
    program.contains(&COUNTING_TOOL.as_bytes())
        && !matches_any(names(&settings.see_host), COUNTING_TOOL.as_bytes())
        && (process.find_argument(only_counts) == Some(true)
            || (!is_job && process.ancestors().take(3).any(|(ancestor, _)| is_parallel(ancestor))))
}

/// Whether this is a tool that a program in `TAMER_SEE_HOST` runs in order to count, perhaps through a shell.
#[inline(never)]
pub fn counts_for_one_that_sees_host(settings: &Settings, program: Names, process: &Process<impl Files>) -> bool {
    let is_listed = |name: &[u8]| matches_any(names(&settings.see_host), name);
    let judge = |(ancestor, life): (Process<_>, Life)| {
        let by_argument =
            ancestor.find_argument(|first| Some((is_listed(file_name(first)), is_among(SHELLS, file_name(first)))));
        let (is_it, is_shell) = by_argument.unwrap_or_default();
        Some(is_it || is_listed(&life.name)).filter(|&is_it| is_it || !is_shell)
    };
    names(&settings.see_host).next().is_some()
        && program.iter().any(|name| is_among(COUNTERS, name))
        && process.ancestors().take(4).find_map(judge) == Some(true)
}

pub fn library_sees_host(settings: &Settings, library: &[u8], caller_flags: CallerFlags) -> bool {
    // `libfoo` and `libfoo.so` both name `libfoo.so.1`.
    let mut stems = (0..=library.len()).filter_map(|len| match library.split_at_checked(len)? {
        (stem, [] | [b'.', ..]) => Some(stem),
        _ => None,
    });
    caller_flags.has(CallerFlag::MapsTopology)
        || caller_flags.has(CallerFlag::RunsMpi)
        || stems.any(|stem| matches_any(names(&settings.see_host), stem))
}

/// Whether jemalloc's options, `KEY:VALUE,...`, turn per-CPU arenas on.
pub fn wants_arena_per_cpu(options: &[u8]) -> bool {
    commas(options).filter_map(|option| option.strip_prefix(b"percpu_arena:")).any(|value| value != b"disabled")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Library, Tree, settings};

    #[test]
    fn only_and_skip_go_by_either_name() {
        let program: Names = [b"train.py", b"python3"];
        assert!(is_selected(&Settings::DEFAULT, program));
        assert!(is_selected(&settings("TAMER_ONLY=java /usr/bin/Python*"), program));
        assert!(!is_selected(&settings("TAMER_ONLY=python"), program));
        assert!(!is_selected(&settings("TAMER_SKIP=*.py"), program));
    }

    #[test]
    fn the_users_list_adds_to_the_built_in_one() {
        let settings = settings("TAMER_SEE_HOST=agent,libtopo");
        let sees = |library: &[u8]| library_sees_host(&settings, library, CallerFlags::of(library, None::<&Library>));
        assert!([&b"agent"[..], b"hwloc-bind", b"srun"].iter().all(|name| program_sees_host(&settings, [name, b""])));
        assert!(!program_sees_host(&settings, [b"nproc", b""]));
        assert!(sees(b"libtopo.so.2") && sees(b"libnuma.so.1"));
        assert!(!sees(b"libtopology.so") && !sees(b"libnumactl.so"));
    }

    #[test]
    fn lscpu_counts_only_where_it_lists_no_cpus() {
        for (arguments, counts) in
            [("--parse=core", true), ("-b -p=Core,Socket", true), ("", false), ("-p", false), ("-p=cpu,core", false)]
        {
            let tree = Tree::default().with("/proc/self/cmdline", &format!("lscpu {arguments}").replace(' ', "\0"));
            assert_eq!(
                is_run_to_count(&Settings::DEFAULT, [b"lscpu"; 2], &Process::this(&tree), false),
                counts,
                "{arguments}"
            );
        }
    }
}
