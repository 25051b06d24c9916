//! Sizes a library that uses OpenMP, through its own imports. The runtime's default is not changed, but by PyTorch.
//!
//! Where the calling thread's size is not the runtime's default, the program has set it, and it stands.

use super::known::{Role, Way};
use super::share::{Share, WHOLE};
use super::{Controls, System};
use crate::budget::count;
use crate::call::Call;
use bytemuck::Zeroable;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

#[derive(Zeroable)]
pub struct OpenMp {
    /// The runtime's default as the library was loaded. For PyTorch, what that sets it to.
    pub default: AtomicUsize,
    /// The size that was given for good, or 0. A forked child decides anew but stays below it, since it may have
    /// objects that were sized by it.
    size: AtomicUsize,
    /// Released once `size` is in force.
    is_decided: AtomicBool,
    /// From now on it gets what it would get without tamer.
    pub is_left_alone: AtomicBool,
    /// The thread on which tamer has called PyTorch's setter, until the program calls that itself. Otherwise 0.
    lowered_on: AtomicU64,
}

/// A call through a stub.
pub struct Step<'a, K: System> {
    pub call: &'a Call<'a, K>,
    pub share: &'a Share,
    pub controls: Controls<'a>,
    pub way: Way,
    /// It comes from the function that the library's row names.
    pub is_from_function: bool,
}

impl OpenMp {
    /// Comes before the real function, whose first three arguments it may change. It may give the result in its place.
    pub fn enter(&self, step: &Step<impl System>, role: Role, arguments: &mut [usize; 3]) -> Option<usize> {
        // Each that matters is an `int`, and the rest of its register may hold anything.
        let [first, _, team] = arguments.map(|argument| argument as u32 as usize);
        match (step.way, role) {
            (Way::OwnSetter, Role::Set) if step.is_from_function => {
                self.is_left_alone.store(true, Relaxed);
                // Each new thread repeats the last call.
                if first != self.size.load(Relaxed) || self.lowered_on.load(Relaxed) == step.call.kernel.pthread_self()
                {
                    self.lowered_on.store(0, Relaxed);
                }
            }
            _ if self.is_left_alone.load(Relaxed) => {}
            (Way::OwnSetter, Role::Get) => self.call_own_setter(step),
            (Way::OwnSetter, _) => _ = self.default.compare_exchange(0, first, Relaxed, Relaxed),
            (Way::SmallerTeams, _) => arguments[2] = self.smaller_team(step, team)?,
            (_, Role::Get) if !step.is_from_function => return self.answer(step),
            (_, Role::Region) if team == 0 => arguments[2] = self.answer(step)?,
            // The library passes on what it was told, which stands for the default.
            (_, Role::Set) if first > 1 && first == self.size.load(Relaxed) => {
                arguments[0] = self.default.load(Relaxed)
            }
            _ => {}
        }
        None
    }

    pub fn after_fork(&self) {
        self.is_decided.store(false, Relaxed);
    }

    /// The calling thread's size, if that is the default. LLVM's runtime works that out anew in a forked child.
    #[inline]
    fn default_size(&self, step: &Step<impl System>) -> Option<usize> {
        let size = step.controls.getter?() as usize;
        (size == self.default.load(Relaxed) || Some(size) == count::for_pools(step.call)).then_some(size)
    }

    fn answer(&self, step: &Step<impl System>) -> Option<usize> {
        let default = self.default_size(step)?;
        if step.way == Way::ToldForEachFit {
            return Some(default.min(step.share.for_long(step.call)));
        }
        if !self.is_decided.load(Acquire) {
            self.decide(step, &|size| {
                if let (true, Some(setter)) = (1 < size && size < default, step.controls.setter) {
                    setter(size as c_int);
                }
            });
        }
        Some(default.min(self.size.load(Relaxed)))
    }

    /// Only one thread's `apply` is called, and no other thread goes on before that has returned.
    #[cold]
    fn decide(&self, step: &Step<impl System>, apply: &dyn Fn(usize)) {
        let share = step.share.for_long(step.call);
        let ceiling = || Some(self.size.load(Relaxed)).filter(|&size| size != 0).unwrap_or(WHOLE);
        step.share.alone(step.call, &mut || {
            if !self.is_decided.load(Relaxed) {
                self.size.store(share.min(ceiling()), Relaxed);
                apply(ceiling());
                self.is_decided.store(true, Release);
            }
        });
        if !self.is_decided.load(Acquire) {
            let _ = self.size.compare_exchange(0, WHOLE, Relaxed, Relaxed);
            self.is_decided.store(true, Release);
        }
    }

    fn smaller_team(&self, step: &Step<impl System>, team: usize) -> Option<usize> {
        let has_own_size = step.controls.integers.iter().flatten().any(|size| size.load(Relaxed) > 0);
        (team != 1 && !has_own_size).then_some(())?;
        let default = self.default_size(step)?;
        step.share.for_now(step.call).filter(|&share| share < if team == 0 { default } else { team })
    }

    fn call_own_setter(&self, step: &Step<impl System>) {
        let Controls { getter: Some(getter), setter: Some(setter), .. } = step.controls else { return };
        let default = self.default.load(Relaxed);
        if !self.is_decided.load(Acquire) && getter() as usize == default {
            self.decide(step, &|size| {
                if size < default && !self.is_left_alone.swap(true, Relaxed) {
                    setter(size as c_int);
                    self.lowered_on.store(step.call.kernel.pthread_self(), Relaxed);
                }
            });
        }
    }

    /// The size to give PyTorch back, if tamer has lowered it.
    pub fn take_back(&self) -> Option<usize> {
        (self.lowered_on.swap(0, Relaxed) != 0).then(|| self.default.load(Relaxed))
    }
}
