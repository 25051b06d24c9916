//! Which other processes are workers of the same pool as this one.
//!
//! They are its siblings, or as far below one `xargs` or GNU parallel as it is. They were forked from one parent, or run
//! the same script or start-up code. Nothing here touches a file outside `/proc`, since that could hang on NFS.

use crate::budget::supply::SharedWithin;
use crate::kernel::Kernel;
use crate::proc::lines::Lines;
use crate::proc::runners::Runner;
use crate::proc::{Files, Life, Process};
use crate::text::{file_name, hash, is_among, mix, words};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// How far below `xargs` a job is looked for, as in `xargs sh -c 'timeout 9 python job.py'`.
const GENERATIONS: usize = 3;

/// These are known by their script: the first argument that is no option.
const INTERPRETERS: &str = "python* pypy* R julia* ruby* perl* node java octave* php*";
const OPTIONS_WITH_A_VALUE: &str = "-W -X -cp -classpath";
/// Each of these runs what a person types, though all start alike.
const INTERACTIVE: &str = "*ipykernel* *ipython* *spyder_kernels* *xpython* *IRkernel* *IJulia*";

/// What a process has in common with the other workers, if there are any.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Kin {
    pub pid: u32,
    pub parent: u32,
    /// They are all `depth` generations below this process.
    root: u32,
    depth: u32,
    /// Where the stack starts, which `fork` keeps and `exec` draws anew. 0 unless this process was only forked.
    stack: u64,
    /// Hashes. `script` is 0 where there is none.
    name: u64,
    script: u64,
    place: u64,
}

/// Room for the processes that one search meets.
pub type Queue = [AtomicU32; 1024];

impl Kin {
    /// `None` for a process that can't be a worker.
    #[inline(never)]
    pub fn of(process: &Process<impl Kernel>, life: &Life, scope: SharedWithin) -> Option<Self> {
        let is_fan_out =
            |(it, life): &(Process<_>, Life)| Runner::of(it, &life.name).is_some_and(|it| it.repeats_one_command);
        let fan_out = process.ancestors().take(GENERATIONS).zip(1..).find(|(ancestor, _)| is_fan_out(ancestor));
        let (root, depth) = fan_out.map_or((life.parent, 1), |((_, tool), depth)| (tool.pid, depth));
        let (stack, script) =
            (if life.is_only_forked { life.stack.into() } else { 0 }, script_of(process).unwrap_or(0));
        let (name, place) = (first_word(&life.name), place_of(process, life, scope)?);
        let kin = Self { pid: life.pid, parent: life.parent, root, depth, stack, name, script, place };
        (root != 0 && (stack, script) != (0, 0)).then_some(kin)
    }

    pub fn is_only_forked(&self) -> bool {
        self.stack != 0
    }

    /// Gives the processes that are at the right place in the tree, and how many files it read to find them.
    #[inline(never)]
    pub fn candidates<'a>(&self, files: &impl Files, queue: &'a Queue) -> (&'a [AtomicU32], usize) {
        let (mut generation, mut len, mut reads) = (0..0, 0, 0);
        for depth in 0..self.depth {
            let parents = queue.get(generation.clone()).unwrap_or_default().iter().map(|pid| pid.load(Relaxed));
            for parent in parents.chain((depth == 0).then_some(self.root)) {
                reads += Process::for_each_child(files, parent, false, &mut |child| {
                    len += queue.get(len).map(|slot| slot.store(child, Relaxed)).map_or(0, |()| 1);
                });
            }
            generation = generation.end..len;
        }
        (queue.get(generation).unwrap_or_default(), reads)
    }

    /// Its name is compared first, so that no stranger's arguments are read. That read waits for a stuck process.
    #[inline(never)]
    pub fn includes(&self, other: &Process<impl Kernel>, life: &Life, scope: SharedWithin) -> bool {
        let has_same_name = first_word(&life.name) == self.name;
        // Once a server has changed its user, the kernel hides each worker's stack from the others.
        let has_same_stack = u64::from(life.stack) == self.stack || (life.stack == 0 && has_same_name);
        let is_forked_alike = self.is_only_forked() && life.is_only_forked && life.parent == self.parent;
        ((is_forked_alike && has_same_stack) || (has_same_name && script_of(other) == Some(self.script)))
            && place_of(other, life, scope) == Some(self.place)
    }
}

/// A worker may add what it is doing to its name.
fn first_word(name: &[u8]) -> u64 {
    hash(words(name).next().unwrap_or_default())
}

/// A hash of the program, and for an interpreter of its script too. The other arguments may differ.
#[inline(never)]
fn script_of(process: &Process<impl Kernel>) -> Option<u64> {
    let (mut program, mut script, mut is_relative) = (None, None, false);
    let (mut is_value, mut is_code) = (false, false);
    process.find_argument(|argument| {
        let Some(program) = program else {
            let (own, name) = (*program.insert(first_word(argument)), file_name(argument));
            return (!is_among(INTERPRETERS, name)).then(|| {
                is_relative = name != argument && !argument.starts_with(b"/");
                script = (!is_among(INTERACTIVE, name)).then_some(own);
            });
        };
        let file = argument.strip_prefix(b"--file=").unwrap_or(argument);
        if let Some(script) = &mut script {
            // The first was a wrapper, such as `-m cProfile`.
            *script = if file.ends_with(b".py") { mix(*script, hash(file)) } else { *script };
        } else if matches!(argument, b"-" | b"--args") {
            return Some(());
        } else if core::mem::take(&mut is_value) || file.starts_with(b"-") {
            is_value = words(OPTIONS_WITH_A_VALUE.as_bytes()).any(|option| option == argument);
            is_code = argument == b"-c";
        } else if is_among(INTERACTIVE, file) {
            return Some(());
        } else {
            // Python's `spawn` puts the numbers of descriptors into its code.
            let bytes = file.iter().filter(|byte| !(is_code && byte.is_ascii_digit()));
            script = Some(bytes.fold(program, |hash, &byte| mix(hash, byte.into())));
            is_relative = !is_code && !file.starts_with(b"/");
        }
        None
    });
    Some(mix(script?, if is_relative { folder_of(process)? } else { 0 }))
}

/// The kernel gives the path without a word to the file system.
#[inline(never)]
fn folder_of(process: &Process<impl Kernel>) -> Option<u64> {
    process.files.read_link(process.path("cwd").as_c_str(), &mut [0; 512]).map(hash)
}

/// A hash of what shows that two processes draw on the same CPUs.
#[inline(never)]
fn place_of(process: &Process<impl Files>, life: &Life, scope: SharedWithin) -> Option<u64> {
    let within = match scope {
        SharedWithin::Cgroup => 0,
        SharedWithin::Mask => process.mask()?.1,
        SharedWithin::Session => life.session.into(),
    };
    let (mut file, mut buffer) = (process.files.open(process.path("cgroup").as_c_str()).ok()?, [0; 256]);
    let mut lines = Lines::new(&mut file, &mut buffer);
    Some(core::iter::from_fn(|| lines.next_piece().map(|piece| hash(piece.bytes))).fold(within, mix))
}
