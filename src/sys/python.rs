//! CPython's global interpreter lock, through its C API.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::num::NonZeroUsize;

type Get = unsafe extern "C" fn() -> *mut c_void;
type Take = unsafe extern "C" fn(*mut c_void);
type Release = unsafe extern "C" fn(*mut c_void) -> c_int;

/// The lock, held by this thread.
#[derive(Clone, Copy)]
pub struct Gil {
    release: Get,
    take: Take,
    import_lock: Option<ImportLock>,
}

/// Exported up to 3.12. That release takes the interpreter as an argument, and the earlier ones ignore it.
#[derive(Clone, Copy)]
struct ImportLock {
    interpreter: *mut c_void,
    release: Release,
    take: Take,
}

impl Gil {
    pub(crate) fn held(find: &dyn Fn(&str) -> Option<NonZeroUsize>) -> Option<Self> {
        // SAFETY: these are the signatures of CPython's API. The first two that are called need no lock and no
        // interpreter, and the third needs the lock that they have shown this thread to hold.
        unsafe {
            let getter = |name| find(name).map(|address| transmute::<usize, Get>(address.get()));
            let taker = |name| find(name).map(|address| transmute::<usize, Take>(address.get()));
            // PyGILState_Check would say yes to every thread once there is a subinterpreter.
            let running = getter("PyThreadState_GetUnchecked").or_else(|| getter("_PyThreadState_UncheckedGet"))?();
            (!running.is_null() && running == getter("PyGILState_GetThisThreadState")?()).then_some(())?;
            let import_lock =
                find("_PyImport_ReleaseLock").zip(taker("_PyImport_AcquireLock")).map(|(release, take)| {
                    let interpreter = getter("PyInterpreterState_Get").map_or(core::ptr::null_mut(), |get| get());
                    ImportLock { interpreter, release: transmute::<usize, Release>(release.get()), take }
                });
            Some(Self { release: getter("PyEval_SaveThread")?, take: taker("PyEval_RestoreThread")?, import_lock })
        }
    }
}

impl tamer_core::kernel::Gil for Gil {
    /// `PyOS_BeforeFork` takes the import lock, and a release succeeds only for the thread that holds that.
    fn is_prepared_to_fork(self) -> Option<bool> {
        // SAFETY: this thread holds the GIL, and takes back at once what it has released.
        self.import_lock.map(|lock| unsafe {
            let was_held = (lock.release)(lock.interpreter) == 1;
            if was_held {
                (lock.take)(lock.interpreter);
            }
            was_held
        })
    }

    fn released<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: this thread holds the lock, as it does again before it returns to the interpreter.
        let state = unsafe { (self.release)() };
        let result = work();
        // SAFETY: the state is the one that the release gave.
        unsafe { (self.take)(state) };
        result
    }
}
