//! CPython's global interpreter lock. The interpreter holds it in `pthread_create`, and its threads need it to end.

use crate::loader::Object;
use core::ffi::c_void;
use core::mem::transmute;

type GetState = unsafe extern "C" fn() -> *mut c_void;
type SetState = unsafe extern "C" fn(*mut c_void);

/// The lock, held by this thread.
#[derive(Clone, Copy)]
pub struct Gil {
    release: GetState,
    take: SetState,
}

impl Gil {
    /// `None` unless `caller` is the interpreter itself: an extension that holds the lock may rely on keeping it.
    pub fn held_by(caller: &Object) -> Option<Self> {
        // SAFETY: these are the signatures of CPython's API. The two that are called need no lock and no interpreter.
        unsafe {
            let getter = |name| caller.function(name).map(|address| transmute::<usize, GetState>(address.get()));
            // PyGILState_Check would say yes to every thread once there is a subinterpreter.
            let running = getter("PyThreadState_GetUnchecked").or_else(|| getter("_PyThreadState_UncheckedGet"))?();
            (!running.is_null() && running == getter("PyGILState_GetThisThreadState")?()).then_some(())?;
            let take = transmute::<usize, SetState>(caller.function("PyEval_RestoreThread")?.get());
            Some(Self { release: getter("PyEval_SaveThread")?, take })
        }
    }

    pub fn released(self, work: impl FnOnce()) {
        // SAFETY: this thread holds the lock, as it does again before it returns to the interpreter.
        let state = unsafe { (self.release)() };
        work();
        // SAFETY: the state is the one that the release gave.
        unsafe { (self.take)(state) };
    }
}
