//! What a program needs as it is started, where the hooks won't reach it. `tamer run` and the library both ask here.

use super::added::Note;
use super::executable::{Executable, Linkage, ProgramPath};
use crate::budget::fit::{Bound, Budget};
use crate::call::callers::{self, Names};
use crate::proc::environment::Environment;
use crate::proc::openmp::OPENBLAS_VARIABLES;
use crate::proc::{FileId, Files};
use crate::settings::{ADDED, Mode, OutOfReach, Settings};
use crate::text::{Any, contains, is_among};
use core::fmt::{self, Write};

/// A static program that scripts run all the time, and that starts no threads.
const HARMLESS: &str = "ldconfig*";
/// Nor does BusyBox, which goes by many names and has this among its constants.
const BUSYBOX: &str = "BusyBox v";

/// A runtime that no hook reaches, and that has a setting of its own.
struct Runtime {
    /// `None` for a pool in a static program, which is known by a `sign` among the program's constants.
    is: Option<fn(&Executable, Names) -> bool>,
    sign: &'static str,
    /// A variable, or a flag that takes the count as the next argument.
    setting: &'static str,
    is_set_by_user: fn(&Program, &'static str) -> bool,
    /// `None` where it comes to the budget by itself, given how many CPUs its mask has.
    count: fn(&Program, &Budget, usize) -> Option<usize>,
}

const fn pool(setting: &'static str) -> Runtime {
    Runtime {
        is: None,
        sign: setting,
        setting,
        is_set_by_user: |program, name| program.environment.has(name),
        count: |_, budget, mask| Some(budget.cpus).filter(|&cpus| cpus < mask),
    }
}

/// Rust's standard library reads a quota by itself.
const fn rust_pool(setting: &'static str) -> Runtime {
    Runtime {
        count: |_, budget, mask| {
            Some(budget.count).filter(|&it| it < mask && !matches!(budget.bound, Bound::Quota { .. }))
        },
        ..pool(setting)
    }
}

static RUNTIMES: [Runtime; 7] = [
    Runtime {
        is: Some(|executable, _| executable.go.is_some()),
        // Go follows a quota that changes, but only its own cgroup's, and not once the variable is set.
        count: |program, budget, mask| {
            let follows_quota = program.executable.go.is_some_and(|go| go.follows_quota)
                && matches!(&budget.bound, Bound::Quota { quota } if quota.is_own)
                && program.environment.get("GODEBUG").map(|all| contains(all, "containermaxprocs=0")) != Some(true);
            Some(budget.count).filter(|&count| count < mask && !follows_quota)
        },
        ..pool("GOMAXPROCS")
    },
    // Erlang starts two threads for each configured CPU. It would keep only as many online as a quota has.
    Runtime {
        is: Some(|executable, [file, _]| !executable.is_script && is_among(callers::ERLANG, file)),
        sign: "",
        setting: "-S",
        is_set_by_user: |program, _| callers::sets_erlang_schedulers(program.has_argument),
        count: |_, budget, _| match budget.bound {
            Bound::Host => None,
            Bound::Quota { .. } => Some(budget.cpus),
            _ => Some(budget.count),
        },
    },
    Runtime {
        is_set_by_user: |program, name| [name, "RAYON_RS_NUM_CPUS"].iter().any(|it| program.environment.has(it)),
        ..rust_pool("RAYON_NUM_THREADS")
    },
    rust_pool("TOKIO_WORKER_THREADS"),
    // uv gives rayon a size of its own.
    rust_pool("UV_CONCURRENT_INSTALLS"),
    // A compiler such as Zig has the variable's own name too.
    Runtime { sign: "GOMP_CPU_AFFINITY", ..pool("OMP_NUM_THREADS") },
    // Ours would outrank the others.
    Runtime {
        is_set_by_user: |program, _| program.environment.has_any(OPENBLAS_VARIABLES),
        ..pool("OPENBLAS_NUM_THREADS")
    },
];

pub struct Program<'a> {
    pub executable: Executable,
    /// Of a script, its interpreter's.
    pub path: &'a ProgramPath,
    pub names: Names<'a>,
    pub environment: &'a dyn Environment,
    pub has_argument: Any<'a>,
}

/// What to do for a program. It displays as what the program gets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remedy {
    /// The count for each row of the table of runtimes, or 0.
    counts: [u16; RUNTIMES.len()],
    /// How many CPUs its real mask is narrowed to.
    pub confine: Option<usize>,
    /// It may still size itself for too many CPUs, and the log is to say so.
    pub warns: bool,
}

impl Program<'_> {
    /// Whether a remedy is possible at all. Where it is not, nobody need read a setting or a limit.
    pub fn may_need_help(executable: &Executable, names: Names) -> bool {
        executable.linkage != Linkage::Dynamic || Self::runtime(executable, names).is_some()
    }

    fn runtime(executable: &Executable, names: Names) -> Option<&'static Runtime> {
        RUNTIMES.iter().find(|runtime| runtime.is.is_some_and(|is| is(executable, names)))
    }

    /// Whether to work out a budget for `remedy`. The user's own setting always wins.
    pub fn is_to_be_fitted(&self, settings: &Settings) -> bool {
        let is_open = match Self::runtime(&self.executable, self.names) {
            Some(runtime) => !(runtime.is_set_by_user)(self, runtime.setting),
            None => {
                self.executable.linkage != Linkage::Dynamic
                    && settings.out_of_reach != OutOfReach::Off
                    && !self.names.iter().any(|name| is_among(HARMLESS, name))
            }
        };
        is_open
            && !self.executable.has_set_id_bit()
            && settings.mode != Mode::Off
            && callers::is_selected(settings, self.names)
            && !callers::program_sees_host(settings, self.names)
    }

    /// `mask` is how many CPUs it will start with. Its file is searched only where the budget is below that.
    #[inline(never)]
    pub fn remedy(&self, files: &impl Files, settings: &Settings, budget: &Budget, mask: usize) -> Remedy {
        let (mut remedy, mut has) = (Remedy::default(), [false; RUNTIMES.len()]);
        match Self::runtime(&self.executable, self.names) {
            Some(own) => has = RUNTIMES.each_ref().map(|runtime| core::ptr::eq(runtime, own)),
            None if budget.cpus >= mask => {}
            None if settings.out_of_reach == OutOfReach::Confine => remedy.confine = Some(budget.cpus),
            None => {
                let (is_cut, mut is_busybox) = (matches!(budget.bound, Bound::Tasks { .. }), false);
                self.executable.scan_constants(files, self.path, &mut |constants| {
                    find_pools(constants, &mut has);
                    is_busybox =
                        is_busybox || (is_cut && self.executable.file.size < 4 << 20 && contains(constants, BUSYBOX));
                });
                remedy.warns =
                    settings.out_of_reach == OutOfReach::Warn || (is_cut && !is_busybox && !has.contains(&true));
            }
        }
        for ((count, runtime), has) in remedy.counts.iter_mut().zip(&RUNTIMES).zip(has) {
            if has && !(runtime.is_set_by_user)(self, runtime.setting) {
                *count = (runtime.count)(self, budget, mask).unwrap_or(0) as u16;
            }
        }
        remedy
    }
}

/// Each sign has 15 to 24 capitals and underscores, and so fills one of the words that this steps by.
fn find_pools(constants: &[u8], has: &mut [bool; RUNTIMES.len()]) {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    for (index, word) in constants.as_chunks().0.iter().enumerate() {
        if u64::from_ne_bytes(*word) & (0xe0 * EACH_BYTE) == 0x40 * EACH_BYTE {
            let around = constants.get((index * 8).saturating_sub(7)..constants.len().min(index * 8 + 24));
            for (has, runtime) in has.iter_mut().zip(&RUNTIMES).filter(|(_, runtime)| runtime.is.is_none()) {
                *has = *has || contains(around.unwrap_or_default(), runtime.sign);
            }
        }
    }
}

impl Remedy {
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, usize)> + Clone {
        let all = RUNTIMES.iter().zip(self.counts).map(|(runtime, count)| (runtime.setting, count.into()));
        all.filter(|&(_, count)| count > 0)
    }

    /// Writes the arguments and the variables for `program`, each with a NUL after it.
    pub fn write(&self, program: FileId, arguments: &mut dyn Write, variables: &mut dyn Write) -> fmt::Result {
        for (setting, count) in self.settings() {
            if setting.starts_with('-') {
                write!(arguments, "{setting}\0{count}\0")?;
            } else {
                write!(variables, "{setting}={count}\0")?;
            }
        }
        let note = Note(program, self.settings());
        self.settings().take(1).try_for_each(|_| write!(variables, "{ADDED}={note}\0"))
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut separator = "";
        for (setting, count) in self.settings() {
            write!(f, "{separator}{setting}{}{count}", if setting.starts_with('-') { ' ' } else { '=' })?;
            separator = " and ";
        }
        match self.confine {
            Some(cpus) => write!(f, "{separator}a mask of {cpus} CPU{}", if cpus == 1 { "" } else { "s" }),
            None => f.write_str(if separator.is_empty() { "nothing" } else { "" }),
        }
    }
}

impl Linkage {
    /// Why no preload reaches such a program.
    pub fn barrier(self) -> Option<&'static str> {
        match self {
            Self::Dynamic => None,
            Self::Static => Some("is statically linked"),
            Self::Foreign => Some("is built for another architecture"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::fit::Asker;
    use crate::fixture::{Tree, launch, settings};
    use crate::proc::Stat;
    use crate::start::executable::Go;
    use crate::start::executable::tests::elf;
    use crate::text::Text;

    const STATIC: Executable = Executable {
        linkage: Linkage::Static,
        go: None,
        is_script: false,
        file: Stat { id: (0, 0), owner: 0, mode: 0o755, links: 1, size: 0, changed: 0 },
    };
    const GO: Executable = Executable { go: Some(Go { follows_quota: false }), ..STATIC };

    /// Under a quota of 1.5.
    fn remedy(executable: Executable, command: &str, variables: &str) -> Option<String> {
        remedy_in(Tree::layout("docker-v2"), executable, command, variables)
    }

    fn remedy_in(tree: Tree, executable: Executable, command: &str, variables: &str) -> Option<String> {
        let tree = tree.with("/sys/devices/system/cpu/online", "0-63");
        let (settings, entries) = (settings(variables), variables.split(';').collect::<Vec<_>>());
        let program = Program {
            executable,
            path: &Text::of("/app"),
            names: [command.split(' ').next().unwrap().as_bytes(); 2],
            environment: &&entries[..],
            has_argument: &|test| command.split(' ').any(|argument| test(argument.as_bytes())),
        };
        let budget = crate::fixture::budget(&tree, &Asker::new(64, &settings, &launch(variables, &tree)));
        let remedy = program.is_to_be_fitted(&settings).then(|| program.remedy(&tree, &settings, &budget, 64))?;
        (remedy != Remedy::default()).then(|| format!("{remedy}{}", if remedy.warns { "!" } else { "" }))
    }

    /// A static program with these constants, where this many tasks are in use.
    fn built_with(constants: &str, offset: usize, tasks: &str, variables: &str) -> Option<String> {
        let content = [elf(Linkage::Static, None), vec![0; offset], constants.into()].concat();
        let executable = Executable { file: Stat { size: content.len() as u64, ..STATIC.file }, ..STATIC };
        let tree = Tree::layout("docker-v2").with("/sys/fs/cgroup/pids.current", tasks).with_program("/app", content);
        remedy_in(tree, executable, "app", variables)
    }

    #[test]
    fn a_pool_is_found_wherever_its_name_lies() {
        for offset in (0..9).chain(65_200..65_300) {
            assert_eq!(built_with("xGOMP_CPU_AFFINITYx", offset, "1", "").unwrap(), "OMP_NUM_THREADS=2");
            assert_eq!(built_with("xTOKIO_WORKER_THREADSx", offset, "510", "").unwrap(), "TOKIO_WORKER_THREADS=1");
        }
    }

    #[test]
    fn a_pool_gets_nothing_where_it_fits_itself_or_the_user_has_sized_it() {
        assert_eq!(built_with("RAYON_NUM_THREADS", 0, "1", ""), None);
        assert_eq!(built_with("OPENBLAS_NUM_THREADS GOMP_CPU_AFFINITY", 0, "1", "OMP_NUM_THREADS=9"), None);
    }

    #[test]
    fn a_program_with_no_pool_is_warned_of_only_under_a_task_limit_that_binds() {
        let results = [("", "1"), ("", "510"), ("BusyBox v1", "510")].map(|(it, tasks)| built_with(it, 0, tasks, ""));
        assert_eq!(results, [None, Some("nothing!".into()), None]);
    }

    #[test]
    fn go_gets_its_variable_unless_it_is_set_or_the_program_is_left_alone() {
        assert_eq!(remedy(GO, "app", "").unwrap(), "GOMAXPROCS=2");
        for variables in ["GOMAXPROCS=9", "TAMER_SKIP=app", "TAMER_ONLY=other", "TAMER_MODE=off", "TAMER_CPUS=64"] {
            assert_eq!(remedy(GO, "app", variables), None, "{variables}");
        }
        assert_eq!(remedy(GO, "runc", ""), None);
        assert_eq!(remedy(Executable { file: Stat { mode: 0o4755, ..GO.file }, ..GO }, "app", ""), None);
    }

    #[test]
    fn a_go_that_follows_the_quota_is_left_to() {
        let new = Executable { go: Some(Go { follows_quota: true }), ..GO };
        assert_eq!(remedy(new, "app", ""), None);
        assert_eq!(remedy(new, "app", "GODEBUG=containermaxprocs=0").unwrap(), "GOMAXPROCS=2");
        assert_eq!(remedy(new, "app", "TAMER_CPUS=5").unwrap(), "GOMAXPROCS=5");
    }

    #[test]
    fn erlang_gets_its_flag_unless_the_user_gave_one() {
        let dynamic = Executable { linkage: Linkage::Dynamic, ..STATIC };
        assert_eq!(remedy(dynamic, "beam.smp -SDio 4 -- -root", "").unwrap(), "-S 2");
        assert_eq!(remedy(dynamic, "beam.smp -SP 50:50 -- -root", ""), None);
        assert_eq!(remedy(dynamic, "beam.smp -- -root -- -extra -S mix", "").unwrap(), "-S 2");
        assert_eq!(remedy(dynamic, "erl", ""), None);
    }

    #[test]
    fn a_static_program_gets_what_the_setting_says() {
        let with = |value| remedy(STATIC, "app", &format!("TAMER_STATIC={value}"));
        assert_eq!(
            [with("warn"), with("confine"), with("off")],
            [Some("nothing!".into()), Some("a mask of 2 CPUs".into()), None]
        );
    }
}
