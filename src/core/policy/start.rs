//! What a program needs as it is started, where the hooks won't reach it. `tamer run` and the library both ask here.

use super::budget::{Bound, Budget};
use super::callers::{self, Names};
use crate::limits::environment::Environment;
use crate::limits::executable::{Executable, Linkage};
use crate::settings::{Mode, OutOfReach, Settings};
use crate::text::{Any, contains, is_among};
use core::fmt;

/// A static program that scripts run all the time, and that starts no threads.
const HARMLESS: &str = "ldconfig*";

/// A runtime that no route reaches, and that has a setting of its own.
struct Runtime {
    is: fn(&Executable, Names) -> bool,
    setting: Setting,
    /// Whether it comes to this budget by itself, given how many CPUs its mask has.
    fits_itself: fn(&Program, &Budget, usize) -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Variable(&'static str),
    /// With the count as the next argument. An argument that starts like it is the user's own.
    Flag(&'static str),
}

static RUNTIMES: [Runtime; 2] = [
    Runtime {
        is: |executable, _| executable.go.is_some(),
        setting: Setting::Variable("GOMAXPROCS"),
        // Go follows a quota that changes, but only its own cgroup's, never below 2, and not once the variable is set.
        fits_itself: |program, budget, mask| {
            budget.cpus >= mask
                || (program.executable.go.is_some_and(|go| go.follows_quota)
                    && matches!(&budget.bound, Bound::Quota(quota) if quota.is_own && budget.cpus >= 2)
                    && program.environment.get("GODEBUG").map(|all| contains(all, "containermaxprocs=0")) != Some(true))
        },
    },
    // Erlang starts two threads for each configured CPU. By the time that its emulator starts, every `+S`, `+SP` and
    // `+SDcpu` of the user's has become an argument, whether from a flag, a variable or `vm.args`.
    Runtime {
        is: |executable, [file, _]| !executable.is_script && is_among("beam.smp beam.*.smp", file),
        setting: Setting::Flag("-S"),
        fits_itself: |_, budget, _| budget.is_whole_host(),
    },
];

pub struct Program<'a> {
    pub executable: Executable,
    pub names: Names<'a>,
    pub environment: &'a dyn Environment,
    pub has_argument: Any<'a>,
}

/// What to do for a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    Set(Setting, usize),
    Confine(usize),
    /// Nothing may be done, so say that.
    Warn,
}

impl Program<'_> {
    /// Whether a remedy is possible at all. Where it is not, nobody need read a setting or a limit.
    pub fn may_need_help(executable: &Executable, names: Names) -> bool {
        executable.linkage != Linkage::Dynamic || Self::runtime(executable, names).is_some()
    }

    fn runtime(executable: &Executable, names: Names) -> Option<&'static Runtime> {
        RUNTIMES.iter().find(|runtime| (runtime.is)(executable, names))
    }

    /// Whether to work out a budget for `remedy`. The user's own setting always wins.
    pub fn is_to_be_fitted(&self, settings: &Settings) -> bool {
        let is_open = match Self::runtime(&self.executable, self.names).map(|runtime| runtime.setting) {
            Some(Setting::Variable(name)) => !self.environment.has(name),
            // Erlang's `-SDio` counts threads that only wait.
            Some(Setting::Flag(flag)) => {
                !(self.has_argument)(&|it| it.starts_with(flag.as_bytes()) && !it.starts_with(b"-SDio"))
            }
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

    /// `mask` is how many CPUs it will start with.
    pub fn remedy(&self, settings: &Settings, budget: &Budget, mask: usize) -> Option<Remedy> {
        match Self::runtime(&self.executable, self.names) {
            Some(runtime) => {
                (!(runtime.fits_itself)(self, budget, mask)).then_some(Remedy::Set(runtime.setting, budget.cpus))
            }
            None if budget.cpus >= mask => None,
            None if settings.out_of_reach == OutOfReach::Confine => Some(Remedy::Confine(budget.cpus)),
            None => Some(Remedy::Warn),
        }
    }
}

/// What the program gets.
impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Set(Setting::Variable(name), cpus) => write!(f, "{name}={cpus}"),
            Self::Set(Setting::Flag(flag), cpus) => write!(f, "{flag} {cpus}"),
            Self::Confine(cpus) => write!(f, "a mask of {cpus} CPU{}", if cpus == 1 { "" } else { "s" }),
            Self::Warn => f.write_str("nothing"),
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
    use crate::fixture::{Tree, launch, settings};
    use crate::limits::executable::Go;
    use crate::limits::{Process, Stat};
    use crate::policy::budget::Asker;

    const STATIC: Executable = Executable {
        linkage: Linkage::Static,
        go: None,
        is_script: false,
        file: Stat { id: (0, 0), owner: 0, mode: 0o755, links: 1, size: 0 },
    };
    const GO: Executable = Executable { go: Some(Go { follows_quota: false }), ..STATIC };

    /// Under a quota of 1.5.
    fn remedy(executable: Executable, command: &str, variables: &str) -> Option<String> {
        let tree = Tree::layout("docker-v2").with("/sys/devices/system/cpu/online", "0-63");
        let (settings, entries) = (settings(variables), variables.split(';').collect::<Vec<_>>());
        let program = Program {
            executable,
            names: [command.split(' ').next().unwrap().as_bytes(); 2],
            environment: &&entries[..],
            has_argument: &|test| command.split(' ').any(|argument| test(argument.as_bytes())),
        };
        let budget = Budget::work_out(&Process::this(&tree), &Asker::new(64, &settings, &launch(variables, &tree)));
        program.is_to_be_fitted(&settings).then(|| program.remedy(&settings, &budget, 64))?.map(|it| it.to_string())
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
        assert_eq!(remedy(dynamic, "erl", ""), None);
    }

    #[test]
    fn a_static_program_gets_what_the_setting_says() {
        let with = |value| remedy(STATIC, "app", &format!("TAMER_STATIC={value}"));
        assert_eq!(
            [with("warn"), with("confine"), with("off")],
            [Some("nothing".into()), Some("a mask of 2 CPUs".into()), None]
        );
    }
}
