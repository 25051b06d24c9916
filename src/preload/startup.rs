//! What must be noted before the program can change it. No limit is read here.

use crate::{current_cpu, hooks, log};
use once_cell::race::OnceRef;
use tamer_core::cpus::{Cpus, SharedCpus};
use tamer_core::limits::launcher::Launch;
use tamer_core::log::repeats::Repeats;
use tamer_core::log::{Event, Kind};
use tamer_core::policy::callers::{self, Names};
use tamer_core::settings::{Mode, PREFIX, Settings};
use tamer_core::text::{Lossy, Text, split_once};
use tamer_sys::once::FillOnce;
use tamer_sys::output::Stderr;
use tamer_sys::{loader, process, sched};

/// All that a quiet process touches is here, so that it dirties one page.
#[repr(C)]
pub struct Startup {
    is_active: bool,
    pub repeats: OnceRef<'static, Repeats>,
    pub launch: Launch,
    pub stderr: Option<Stderr>,
    names: [Text<128>; 2],
    pub settings: Settings,
    /// How many CPUs `mask` has.
    pub mask_cpus: usize,
    /// The start mask; empty if the kernel would not tell.
    pub mask: SharedCpus,
}

static STARTUP: FillOnce<Startup> = FillOnce::new(Startup {
    is_active: false,
    repeats: OnceRef::new(),
    mask_cpus: 0,
    mask: SharedCpus::new(),
    launch: Launch::NONE,
    stderr: None,
    names: [Text::new(), Text::new()],
    settings: Settings::DEFAULT,
});

/// `None` means that every call is forwarded unchanged.
#[inline]
pub fn get() -> Option<&'static Startup> {
    STARTUP.get().or_else(start).filter(|startup| startup.is_active)
}

#[cold]
#[inline(never)]
fn start() -> Option<&'static Startup> {
    let mut has_mistakes = false;
    STARTUP.fill(|startup| has_mistakes = startup.fill());
    let startup = STARTUP.get()?;
    if has_mistakes && startup.is_active {
        report_mistakes(startup);
    }
    Some(startup)
}

impl Startup {
    /// Says whether any setting was bad.
    fn fill(&mut self) -> bool {
        let mut has_mistakes = false;
        if !process::is_set_id() {
            for_each_setting(&mut |name, value| has_mistakes |= self.settings.apply(name, value).is_err());
            self.launch = Launch::read(&|visit| process::for_each_variable(Launch::may_read, visit));
        }
        process::with_names(|names| self.names = names.map(Text::tail_of));
        self.is_active = self.settings.mode != Mode::Off
            && callers::is_selected(&self.settings, self.names())
            && hooks::is_first_copy();
        if self.is_active {
            self.stderr = Stderr::now();
            self.note_mask();
            if loader::is_loaded(callers::maps_topology) {
                current_cpu::keep_real();
            }
            if !matches!(*self.settings.log_file, [] | [b'/', ..]) {
                self.anchor_log_file();
            }
        }
        has_mistakes
    }

    #[inline(never)]
    fn note_mask(&mut self) {
        if let Some(mask) = sched::affinity(0, &mut [0; _]) {
            self.mask.store(mask);
            self.mask_cpus = mask.count();
        }
    }

    /// The length of the kernel's masks.
    pub fn mask_len(&self) -> usize {
        self.mask.words() * 8
    }

    /// The program may change its directory.
    #[inline(never)]
    fn anchor_log_file(&mut self) -> Option<()> {
        let mut path = Text::new();
        [process::working_directory(&mut [0; 512])?, b"/", &self.settings.log_file]
            .iter()
            .try_for_each(|part| path.push(part))?;
        self.settings.log_file = path;
        Some(())
    }

    pub fn names(&self) -> Names<'_> {
        self.names.each_ref().map(|name| &**name)
    }

    pub fn program(&self) -> &[u8] {
        let [file, argument] = self.names();
        if argument.is_empty() { file } else { argument }
    }

    /// False in `observe` mode.
    pub fn acts(&self) -> bool {
        self.settings.mode == Mode::On
    }
}

fn for_each_setting(visit: &mut dyn FnMut(&[u8], &[u8])) {
    process::for_each_variable(|start| PREFIX.starts_with(&start), &mut |entry| {
        if let Some((name, value)) = split_once(entry, b'=') {
            visit(name, value);
        }
    });
}

/// A second pass, since the settings that say where to log may come after the bad one.
#[inline(never)]
fn report_mistakes(startup: &Startup) {
    for_each_setting(&mut |name, value| {
        if let Err(mistake) = Settings::check(name, value) {
            let what = format_args!("ignored {}={}", Text::<64>::tail_of(name), Lossy(&Text::<64>::tail_of(value)));
            log::write(startup, &Event::at_start(Kind::BadSetting, what, &mistake));
        }
    });
}
