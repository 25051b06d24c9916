//! Tools that start a worker for each CPU, and the count that fits their workers into a memory limit.
//!
//! A count from memory would slow a run that fits. So it is cut only where even the least workers could not fit.

use super::Kept;
use crate::call::{Call, REPORTING};
use crate::log::{Figures, Kind, System, WithFigures};
use crate::proc::environment::Environment;
use crate::proc::memory::cgroup_limit;
use crate::proc::{Files, Process};
use crate::settings::Fitted;
use crate::text::{Bytes, Text, file_name, is_among, option_value};
use core::sync::atomic::Ordering::Relaxed;

#[derive(Debug, PartialEq, Eq)]
pub struct Tool {
    pub name: &'static str,
    /// Its scripts, or its module.
    scripts: &'static str,
    /// With one of these the user has chosen the workers, unless its value is one that stands for the count.
    options: &'static str,
    variables: &'static str,
    /// A variable with more options.
    more: &'static str,
    /// The files with pytest's `addopts`. It goes by the count only when it is told to.
    told_in: &'static str,
    /// The MiB that one more worker takes, by `scripts/worker-size`: in the smallest project, and in a real one.
    least: u64,
    pub usual: u64,
    /// How many it usually starts for each CPU.
    per_cpu: u64,
    /// With a count of 1, `cpu_count() - 1` is no worker.
    fewest: usize,
}

const fn tool(name: &'static str, scripts: &'static str, options: &'static str, [least, usual]: [u64; 2]) -> Tool {
    Tool { name, scripts, options, variables: "", more: "", told_in: "", least, usual, per_cpu: 1, fewest: 2 }
}

const TOOLS: [Tool; 5] = [
    // With 2 it would run the tests in its own process, which a test that leaves a timer then keeps from ending.
    Tool { fewest: 3, ..tool("Jest", "jest jest.js", "-w --maxWorkers --max-workers -i --runInBand", [45, 200]) },
    Tool {
        variables: "VITEST_MAX_WORKERS VITEST_MAX_FORKS VITEST_MAX_THREADS",
        ..tool("Vitest", "vitest vitest.mjs", "--maxWorkers --max-workers --no-file-parallelism", [16, 90])
    },
    Tool {
        variables: "PYTEST_XDIST_AUTO_NUM_WORKERS",
        more: "PYTEST_ADDOPTS",
        told_in: "pytest.ini .pytest.ini pytest.toml pyproject.toml tox.ini setup.cfg",
        ..tool("pytest-xdist", "pytest py.test", "-n --numprocesses --maxprocesses", [20, 100])
    },
    // Its manual has a configuration with `2 * cpu_count() + 1`. Preloaded workers share most of their memory.
    Tool {
        variables: "WEB_CONCURRENCY",
        more: "GUNICORN_CMD_ARGS",
        per_cpu: 2,
        ..tool("gunicorn", "gunicorn gunicorn.app.wsgiapp", "-w --workers --preload", [16, 60])
    },
    tool("Celery", "celery", "-c --concurrency --autoscale -P --pool", [4, 60]),
];

const BY_THE_COUNT: &str = "auto logical prefork processes";
/// A script's name comes after no more of its interpreter's arguments.
const FIRST_ARGUMENTS: usize = 8;

/// Reads a tool's options, one word at a time.
#[derive(Default)]
struct Choice {
    awaits_value: bool,
    is_by_count: bool,
    is_users: bool,
    /// By `-o addopts=`.
    ignores_files: bool,
}

impl Choice {
    fn take(&mut self, tool: &Tool, word: &[u8]) {
        self.ignores_files |= word.starts_with(b"addopts=");
        let value = if self.awaits_value { Some(word) } else { option_value(word, tool.options, "") };
        self.awaits_value = value.is_some_and(<[u8]>::is_empty);
        match value.filter(|_| !self.awaits_value) {
            Some(value) if is_among(BY_THE_COUNT, value.strip_prefix(b"=").unwrap_or(value)) => self.is_by_count = true,
            Some(_) => self.is_users = true,
            None => {}
        }
    }

    fn take_line(&mut self, tool: &Tool, line: &[u8]) {
        let words = line.split(|byte| b" \t\"',[]=".contains(byte)).filter(|word| !word.is_empty());
        words.take_while(|word| !word.starts_with(b"#")).for_each(|word| self.take(tool, word));
    }

    /// An entry goes on in the indented lines below it.
    #[inline(never)]
    fn is_in_file(tool: &Tool, files: &impl Files, name: &str) -> bool {
        let (mut own, mut is_in_addopts) = (Self::default(), false);
        let asks = |line: &[u8]| {
            let goes_on = is_in_addopts && line.first().is_none_or(u8::is_ascii_whitespace);
            is_in_addopts = line.starts_with(b"addopts") || goes_on;
            is_in_addopts.then(|| own.take_line(tool, line)).filter(|()| own.is_by_count)
        };
        files.find::<256, ()>(Text::<24>::tail_of(name.as_bytes()).as_c_str(), asks).is_some()
    }
}

impl Tool {
    /// The one that the process runs, unless its user has chosen the workers.
    #[inline(never)]
    pub fn of(process: &Process<impl Files>, environment: &dyn Environment) -> Option<&'static Self> {
        let (mut tool, mut choice, mut index, mut is_module) = (None::<&Self>, Choice::default(), 0, false);
        process.find_argument(|argument| {
            match tool {
                Some(tool) => choice.take(tool, argument),
                // `npx jest` only starts it.
                None if is_module || argument.contains(&b'/') || argument.starts_with(b"-m") => {
                    let name = file_name(argument.strip_prefix(b"-m").unwrap_or(argument));
                    tool = const { &TOOLS }.iter().find(|tool| is_among(tool.scripts, name));
                }
                None => {}
            }
            (index, is_module) = (index + 1, is_among("-*m", argument));
            (tool.is_none() && index >= FIRST_ARGUMENTS).then_some(())
        });
        let tool = tool.filter(|tool| !environment.has_any(tool.variables))?;
        if !tool.more.is_empty() && !choice.is_by_count && !choice.awaits_value {
            environment.get(tool.more).inspect(|line| choice.take_line(tool, line));
        }
        if !(choice.is_by_count || choice.is_users || choice.ignores_files) {
            choice.is_by_count =
                tool.told_in.split_ascii_whitespace().any(|file| Choice::is_in_file(tool, process.files, file));
        }
        (!choice.is_users && !choice.awaits_value && (choice.is_by_count || tool.told_in.is_empty())).then_some(tool)
    }

    /// For a `limit` in bytes; `None` where `count` may fit. `cores` is the fewest that the tool could make of that.
    pub fn fitting(&self, limit: u64, count: usize, cores: usize) -> Option<usize> {
        let (mebibytes, workers) = (limit >> 20, if self.told_in.is_empty() { count } else { cores });
        // The tool itself takes as much as a worker at least.
        let fitting = ((mebibytes * 3 / 4 / (self.usual * self.per_cpu)) as usize).max(self.fewest);
        ((workers as u64 + 1) * self.least > mebibytes && fitting < count).then_some(fitting)
    }
}

/// Works out the most for a process whose usual count is `count`. A forked worker keeps its parent's.
#[cold]
#[inline(never)]
pub(crate) fn fit(call: &Call<impl System>, count: usize) {
    let (state, settings) = (call.state, &call.state.settings);
    let may_cut = count > 2 && settings.memory != Fitted::None && settings.cpus.is_none();
    let is_tool = may_cut && !state.is_sandboxed() && !state.common.is_forked_child.load(Relaxed);
    let tool = is_tool.then(|| call.kernel.with_environment(|it| Tool::of(&call.process(), it))).flatten();
    tool.and_then(|tool| cut(call, tool, count));
    state.budget.for_workers.set(Kept::MOST);
}

#[inline(never)]
fn cut(call: &Call<impl System>, tool: &Tool, count: usize) -> Option<()> {
    let (limit, group) = &cgroup_limit(&call.process())?;
    let has_siblings = call.kernel.number(c"/sys/devices/system/cpu/smt/active") == Some(1);
    let cpus = tool.fitting(*limit, count, count >> u8::from(has_siblings))?;
    let cause = cause!(
        "worker_memory",
        ("a worker for each would not fit the memory limit of {group}, which is {}", Bytes(*limit)),
        ("Raise it, or set the number of workers, to use more.")
    );
    let (told, host_cpus) = (Some(cpus as u32), Some(count as u32));
    let cause =
        &WithFigures(cause, Figures { cpus: told, host_cpus, memory_limit: Some(*limit), ..Figures::default() });
    let what = format_args!("{cpus} of {count} CPUs to {}", tool.name);
    call.state.budget.for_workers.set(cpus).then(|| call.announce(Kind::Cut, 0, REPORTING, what, cause))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Tree, seeded};
    use proptest::prelude::*;

    fn found(command: &str, variable: &str, file: &str) -> Option<&'static str> {
        let tree = Tree::default().with("/proc/self/cmdline", &command.replace(' ', "\0")).with("pyproject.toml", file);
        Tool::of(&Process::this(&tree), &&[variable][..]).map(|tool| tool.name)
    }

    #[test]
    fn a_tool_is_known_however_it_is_started_and_the_users_number_wins() {
        for (command, name) in [
            ("node /app/node_modules/.bin/jest --watchAll=false", Some("Jest")),
            ("node --experimental-vm-modules node_modules/jest/bin/jest.js", Some("Jest")),
            ("node /usr/bin/npx jest", None),
            ("node ./jest.js --maxWorkers=50%", None),
            ("node ./jest.js -i", None),
            ("node .bin/vitest run", Some("Vitest")),
            ("python -m coverage run -m pytest -n auto", Some("pytest-xdist")),
            ("python /venv/bin/pytest -nlogical tests", Some("pytest-xdist")),
            ("python -um pytest -n auto", Some("pytest-xdist")),
            ("python -mpytest -n auto", Some("pytest-xdist")),
            ("python -m pytest -n=auto", Some("pytest-xdist")),
            ("python -m pytest", None),
            ("python -m pytest -n 8", None),
            ("python -m pytest -n auto --maxprocesses=8", None),
            ("python -m pip install pytest", None),
            ("python /bin/gunicorn -c conf.py app", Some("gunicorn")),
            ("python -m gunicorn -w4 app", None),
            ("python -m celery -A app worker -P prefork", Some("Celery")),
            ("python -m celery -A app worker --pool=threads", None),
        ] {
            assert_eq!(found(command, "", ""), name, "{command}");
        }
        assert_eq!(found("python -m gunicorn app", "GUNICORN_CMD_ARGS=--preload", ""), None);
        assert_eq!(found("python -m pytest -o addopts=", "", "addopts = -n auto"), None);
        assert_eq!(found("python -m gunicorn app", "WEB_CONCURRENCY=4", ""), None);
    }

    #[test]
    fn pytest_is_told_in_a_variable_or_a_file_too() {
        for (variable, file, is_found) in [
            ("PYTEST_ADDOPTS=-q -n auto", "", true),
            ("", "[tool.pytest]\naddopts = [\n \"-n\",\n \"auto\"]", true),
            ("", "addopts = '--numprocesses=auto'", true),
            ("", "# addopts = -n auto\naddopts = -n 4", false),
            ("", "addopts = -q\n[testenv]\ncommands = pytest -n auto", false),
            ("PYTEST_ADDOPTS=-n4", "addopts = -n auto", false),
        ] {
            assert_eq!(found("python -m pytest", variable, file).is_some(), is_found, "{variable}{file}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_what_cannot_fit_is_cut(row in 0..TOOLS.len(), mebibytes in 0..40_000u64, count in 1..512usize) {
            let tool = &TOOLS[row];
            if let Some(fitting) = tool.fitting(mebibytes << 20, count, count) {
                prop_assert!((count as u64 + 1) * tool.least > mebibytes && (2..count).contains(&fitting));
                prop_assert!(fitting == tool.fewest || fitting as u64 * tool.per_cpu * tool.usual < mebibytes);
            }
        }
    }
}
