//! A command line, then after a byte 1 the text of any other file: nginx's configuration, pytest's, or a `stat` file.
#![no_main]

use std::ffi::CStr;
use tamer_core::budget::fit::Asker;
use tamer_core::budget::tools::Tool;
use tamer_core::errno::Errno;
use tamer_core::proc::launcher::Launch;
use tamer_core::proc::runners::RUNNERS;
use tamer_core::proc::{Files, Process, Stat, host};
use tamer_core::settings::Settings;
use tamer_core::text::split_once;

struct Input<'a>(&'a [u8], &'a [u8]);

impl<'a> Files for Input<'a> {
    type File = &'a [u8];

    fn open(&self, path: &CStr) -> Result<&'a [u8], Errno> {
        Ok(if path == c"/proc/self/cmdline" { self.0 } else { self.1 })
    }

    fn stat(&self, _: &CStr) -> Option<Stat> {
        Some(Stat { mode: 0o100644, ..Stat::default() })
    }

    fn for_each_name(&self, _: &CStr, visit: &mut dyn FnMut(&[u8])) {
        visit(b"site.conf");
    }

    fn with_array<V: bytemuck::Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T> {
        Some(work(&mut (0..len).map(|_| V::zeroed()).collect::<Vec<_>>()))
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (command, text) = split_once(input, 1).unwrap_or((input, b""));
    let files = Input(command, text);
    let (process, settings, launch) = (Process::this(&files), Settings::DEFAULT, Launch::NONE);
    assert!(RUNNERS.iter().all(|runner| runner.jobs_asked_for(&process) != Some(0)));
    assert!(Asker::new(64, &settings, &launch).for_program(&process, b"nginx").threads_per_cpu >= 8);
    let fitting = Tool::of(&process, &&[text][..]).and_then(|tool| tool.fitting(1 << 28, 64, 32));
    assert!(fitting.is_none_or(|cpus| (2..64).contains(&cpus)));
    let _ = (process.life(), process.cpu_of_reaped(), host::memory(&files));
});
