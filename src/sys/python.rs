//! CPython's global interpreter lock, and the code that it is running, through its C API.

use crate::process::keeping_errno;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::num::NonZeroUsize;
use tamer_core::text::Text;

type Find<'a> = &'a dyn Fn(&str) -> Option<NonZeroUsize>;
type Get = unsafe extern "C" fn() -> *mut c_void;
type Take = unsafe extern "C" fn(*mut c_void);
type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
type Utf8 = unsafe extern "C" fn(*mut c_void) -> *const c_char;
type Release = unsafe extern "C" fn(*mut c_void) -> c_int;

/// # Safety
/// `T` must be a pointer to a function with that one's signature.
unsafe fn function<T>(find: Find, name: &str) -> Option<T> {
    // SAFETY: as the caller says.
    find(name).map(|address| unsafe { core::mem::transmute_copy(&address) })
}

/// The lock, held by this thread.
#[derive(Clone, Copy)]
pub struct Gil {
    release: Get,
    take: Take,
    /// The import lock's functions, with the interpreter. They are exported up to 3.12, which takes that as an
    /// argument. The earlier releases ignore it.
    import_lock: Option<((Release, Take), *mut c_void)>,
}

impl Gil {
    pub(crate) fn held(find: Find) -> Option<Self> {
        // SAFETY: these are the signatures of CPython's API. The first two that are called need no lock and no
        // interpreter, and the third needs the lock that they have shown this thread to hold.
        unsafe {
            let getter = |name| function::<Get>(find, name);
            // PyGILState_Check would say yes to every thread once there is a subinterpreter.
            let running = getter("PyThreadState_GetUnchecked").or_else(|| getter("_PyThreadState_UncheckedGet"))?();
            (!running.is_null() && running == getter("PyGILState_GetThisThreadState")?()).then_some(())?;
            let functions = function(find, "_PyImport_ReleaseLock").zip(function(find, "_PyImport_AcquireLock"));
            let interpreter = || getter("PyInterpreterState_Get").map_or(core::ptr::null_mut(), |get| get());
            let (release, take) = (getter("PyEval_SaveThread")?, function(find, "PyEval_RestoreThread")?);
            Some(Self { release, take, import_lock: functions.map(|functions| (functions, interpreter())) })
        }
    }
}

impl tamer_core::kernel::Gil for Gil {
    /// `PyOS_BeforeFork` takes the import lock, and a release succeeds only for the thread that holds that.
    fn is_prepared_to_fork(self) -> Option<bool> {
        // SAFETY: this thread holds the GIL, and takes back at once what it has released.
        self.import_lock.map(|((release, take), it)| unsafe { (release(it) == 1).then(|| take(it)).is_some() })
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
pub(crate) fn module(find: Find, depth: usize) -> Option<Text<32>> {
    Gil::held(find)?;
    // SAFETY: these are the signatures of CPython's API, and this thread holds its lock. No null is passed on. A frame
    // that is running, and its globals, outlive this call, so a new reference to one is given back at once.
    keeping_errno(|| unsafe {
        let (globals, frame): (Get, Get) = (function(find, "PyEval_GetGlobals")?, function(find, "PyEval_GetFrame")?);
        let attribute: Lookup = function(find, "PyObject_GetAttrString")?;
        let item: Lookup = function(find, "PyDict_GetItemString")?;
        let (utf8, release): (Utf8, Take) = (function(find, "PyUnicode_AsUTF8")?, function(find, "Py_DecRef")?);
        let clear_error: unsafe extern "C" fn() = function(find, "PyErr_Clear")?;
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
        name.map(|name| Text::tail_of(CStr::from_ptr(name).to_bytes()))
    })
}
