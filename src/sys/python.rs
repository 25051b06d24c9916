//! CPython's global interpreter lock, and the code that it is running, through its C API.

use crate::process::{errno, set_errno};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::num::NonZeroUsize;
use tamer_core::text::Text;

type Get = unsafe extern "C" fn() -> *mut c_void;
type Take = unsafe extern "C" fn(*mut c_void);
type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
type Utf8 = unsafe extern "C" fn(*mut c_void) -> *const c_char;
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

/// The `__name__` of the module whose code is `depth` calls above the running one. `find` looks in the interpreter.
///
/// Only for a hook that the interpreter has called, where it is ready to allocate and has no exception pending.
#[inline(never)]
pub(crate) fn module(find: &dyn Fn(&str) -> Option<NonZeroUsize>, depth: usize) -> Option<Text<32>> {
    Gil::held(find)?;
    let (names, saved) = ("PyEval_GetGlobals PyEval_GetFrame PyObject_GetAttrString PyDict_GetItemString", errno());
    let mut found =
        names.split(' ').chain(["PyUnicode_AsUTF8", "Py_DecRef", "PyErr_Clear"]).map(|it| Some(find(it)?.get()));
    let mut next = || found.next().flatten();
    // SAFETY: these are the signatures of CPython's API, and this thread holds its lock. No null is passed on. A frame
    // that is running, and its globals, outlive this call, so a new reference to one is given back at once.
    unsafe {
        let (globals, frame) = (transmute::<usize, Get>(next()?), transmute::<usize, Get>(next()?));
        let (attribute, item) = (transmute::<usize, Lookup>(next()?), transmute::<usize, Lookup>(next()?));
        let (utf8, release) = (transmute::<usize, Utf8>(next()?), transmute::<usize, Take>(next()?));
        let clear_error = transmute::<usize, unsafe extern "C" fn()>(next()?);
        let some = |object: *mut c_void| Some(object).filter(|it| !it.is_null());
        let borrow = |object, name: &CStr| some(attribute(object, name.as_ptr())).inspect(|&it| release(it));
        let globals = match depth {
            0 => some(globals()),
            _ => some(frame())
                .and_then(|frame| (0..depth).try_fold(frame, |frame, _| borrow(frame, c"f_back")))
                .and_then(|frame| borrow(frame, c"f_globals")),
        };
        let name = globals.and_then(|globals| utf8(some(item(globals, c"__name__".as_ptr()))?).as_ref());
        if name.is_none() && (depth > 0 || globals.is_some()) {
            clear_error();
        }
        set_errno(saved);
        name.map(|name| Text::tail_of(CStr::from_ptr(name).to_bytes()))
    }
}
