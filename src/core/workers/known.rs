//! The libraries that are divided, and for each the moments at which its source lets its size change.

use super::{Addresses, Library, TORCH_SETTER};
use crate::proc::openmp::{OPENBLAS_VARIABLES, OPENMP_VARIABLES};
use crate::text::{Text, is_among, number, words};

/// How a library is given its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Its variable is written, at any time.
    Variable,
    /// Its own `omp_get_max_threads` gives the share of the moment.
    ToldForEachFit,
    /// That gives one size for good, which is also that of its regions that have none.
    ToldOnce,
    /// It is told the truth, and its regions get smaller teams than it asks for.
    SmallerTeams,
    /// Its own setter is called, once.
    OwnSetter,
}

/// What a call of a redirected function means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Contiguous)]
#[repr(u8)]
pub enum Role {
    Get,
    /// The first argument is the size.
    Set,
    /// It sets the size in a way that is not followed.
    Configure,
    /// It starts a team. The third argument is its size, or 0 for the default.
    Region,
    /// OpenBLAS takes one of its locks, as it does early in every large call that needs a buffer.
    Lock,
    /// A sum over vectors, which needs none. The first argument is their length.
    Sum,
    /// The same for Fortran: the first argument points to the length.
    SumByReference,
}

/// A list in a string has spaces between its items.
pub struct Known {
    pub way: Way,
    /// Code that is linked into another file shares its imports with unknown code, so a file's name must match.
    pub files: &'static str,
    /// It exports these functions. The calls that come from the first five are told apart.
    pub functions: &'static str,
    /// It exports these variables.
    pub integers: &'static str,
    /// It imports none of these.
    pub foreign: &'static str,
    /// A user who has set one of these has tuned it already.
    pub variables: [&'static str; 2],
    pub getter: Option<&'static str>,
    pub setter: Option<&'static str>,
    pub imports: &'static [(Role, &'static str)],
    /// In each of their [spellings](for_each_spelling).
    pub exports: &'static [(Role, &'static str)],
}

const ON_OPENMP: Known = Known {
    way: Way::ToldOnce,
    files: "",
    functions: "",
    integers: "",
    foreign: "",
    variables: [OPENMP_VARIABLES, ""],
    getter: Some("omp_get_max_threads"),
    setter: None,
    imports: &[(Role::Get, "omp_get_max_threads"), REGIONS],
    exports: &[],
};
const REGIONS: (Role, &str) = (Role::Region, "GOMP_parallel GOMP_parallel_loop_*");
const OPENBLAS_FILES: &str = "lib*blas* liblapack*";
const MKL_VARIABLES: &str = "MKL_NUM_THREADS MKL_DOMAIN_NUM_THREADS";

/// BLIS is not here: it has one thread unless it is given a size.
pub const KNOWN: [Known; 7] = [
    // OpenBLAS with threads of its own reads `blas_cpu_number` once for each piece of work, and a smaller number only
    // leaves threads idle. Its setter can't be called from within it: that takes its locks. A build with `USE_TLS`
    // takes no lock to allocate, so a lowered size could never rise.
    Known {
        way: Way::Variable,
        files: OPENBLAS_FILES,
        functions: "blas_memory_alloc exec_blas exec_blas_async blas_memory_free blas_thread_shutdown_",
        integers: "blas_cpu_number blas_num_threads blas_server_avail",
        foreign: "omp_get_max_threads pthread_key_create",
        variables: [OPENBLAS_VARIABLES, ""],
        getter: None,
        setter: None,
        imports: &[(Role::Lock, "pthread_mutex_lock")],
        exports: &[
            (Role::Get, "openblas_get_num_threads"),
            (Role::Set, "openblas_set_num_threads"),
            (Role::Configure, "openblas_set_num_threads_ openblas_set_num_threads_local"),
            (Role::Sum, "cblas_sdot cblas_ddot cblas_sasum cblas_dasum cblas_snrm2 cblas_dnrm2"),
            (Role::Sum, "cblas_cdotu_sub cblas_cdotc_sub cblas_zdotu_sub cblas_zdotc_sub"),
            (Role::SumByReference, "sdot_ ddot_ sasum_ dasum_ snrm2_ dnrm2_"),
        ],
    },
    // OpenBLAS built for OpenMP asks at each call. When the answer falls, `adjust_thread_buffers` frees buffers that
    // another thread's call may be using. So it gets one size, and `goto_set_num_threads` applies that before any call
    // goes on. `blas_thread_init` asks for the most that it may ever use. Up to 0.3.21 it passes its size to OpenMP.
    Known {
        files: OPENBLAS_FILES,
        functions: "blas_thread_init",
        integers: "blas_cpu_number",
        variables: [OPENMP_VARIABLES, OPENBLAS_VARIABLES],
        setter: Some("goto_set_num_threads"),
        imports: &[(Role::Get, "omp_get_max_threads"), (Role::Set, "omp_set_num_threads"), REGIONS],
        ..ON_OPENMP
    },
    // MKL's source is closed. Its manual says that it follows OpenMP's default between calls, and no more than that.
    Known { files: MKL_FILES, variables: [OPENMP_VARIABLES, MKL_VARIABLES], ..ON_OPENMP },
    // Only this module of scikit-learn asks. The others are handed its answer, size their buffers by that, and name it
    // in each region. One answer serves a whole fit, and the next fit may have another.
    Known { way: Way::ToldForEachFit, files: "_openmp_helpers.*", functions: "PyInit__openmp_helpers", ..ON_OPENMP },
    // XGBoost, from 1.7, sizes a histogram for each thread by one answer, and `ParallelFor2d` skips work unless the
    // team is as large as the next. So both get one size. The regions of a build by clang could not be given it.
    Known {
        files: "libxgboost* xgboost.so",
        functions: "XGQuantileDMatrixCreateFromCallback",
        foreign: "__kmpc_fork_call",
        ..ON_OPENMP
    },
    // LightGBM's linear trees size buffers by an early answer and index them by a fresh one, so the answer must never
    // change. Its regions are all loops over blocks, which any smaller team finishes. From 4.2 it keeps the program's
    // own size in these two variables.
    Known {
        way: Way::SmallerTeams,
        files: "lib_lightgbm* lightgbm.so",
        integers: "LGBM_DEFAULT_NUM_THREADS LGBM_MAX_NUM_THREADS",
        imports: &[REGIONS],
        ..ON_OPENMP
    },
    // PyTorch's `parallel_for` is inlined into other libraries, which size buffers by `at::get_num_threads`. So only
    // `at::set_num_threads` will do, and only before the first answer that starts parallel work.
    Known {
        way: Way::OwnSetter,
        files: "libtorch_cpu*",
        functions: TORCH_SETTER,
        variables: [OPENMP_VARIABLES, MKL_VARIABLES],
        getter: Some(TORCH_GETTER),
        setter: Some(TORCH_SETTER),
        imports: &[(Role::Get, TORCH_GETTER), (Role::Set, "omp_set_num_threads")],
        ..ON_OPENMP
    },
];

pub const MKL_FILES: &str = "libmkl_intel_thread* libmkl_gnu_thread*";
const TORCH_GETTER: &str = "_ZN2at15get_num_threadsEv";

/// The releases 0.3.N of OpenBLAS whose variable is written. `scripts/soak-pools` runs each of them.
const TESTED_RELEASES: [u32; 20] = [10, 12, 15, 16, 17, 18, 20, 21, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34];

/// This runs for every library of every process.
pub fn may_be_known(file_name: &[u8]) -> bool {
    let is_system = file_name.is_empty() || file_name.starts_with(b"libc.") || file_name == b"libtamer.so";
    !is_system && KNOWN.iter().any(|known| is_among(known.files, file_name))
}

impl Known {
    pub fn addresses(&self, library: &impl Library) -> Option<Addresses> {
        let mut integers = self.integers.split_ascii_whitespace().map(|name| library.integer(name));
        let mut integer = || integers.next().unwrap_or(Some(0));
        let getter = self.getter.map_or(Some(0), |name| library.import(name))?;
        let setter = self.setter.map_or(Some(0), |name| Some(library.function(name)?.start))?;
        Some([integer()?, integer()?, integer()?, getter, setter])
    }
    pub fn fits(&self, library: &impl Library) -> bool {
        is_among(self.files, library.file_name())
            && self.functions.split_ascii_whitespace().all(|name| library.function(name).is_some())
            && self.integers.split_ascii_whitespace().all(|name| library.integer(name).is_some())
            && self.getter.is_none_or(|name| library.imports(name))
            && !self.foreign.split_ascii_whitespace().any(|name| library.imports(name))
            && (self.way != Way::Variable || is_tested_openblas(library))
    }
}

/// It says `OpenBLAS 0.3.N OPTIONS`. Without `NO_AFFINITY` it pins its threads.
fn is_tested_openblas(library: &impl Library) -> bool {
    let is_tested = |text: &[u8]| {
        let release = text.strip_prefix(b"OpenBLAS 0.3.")?.split(|byte| !byte.is_ascii_digit()).next()?;
        Some(TESTED_RELEASES.contains(&number(release)?) && words(text).any(|option| option == b"NO_AFFINITY"))
    };
    let is_found = |name: &str| library.configuration(name).and_then(is_tested) == Some(true);
    for_each_spelling("openblas_get_config", &mut |name| (!is_found(name)).then_some(())).is_none()
}

/// Wheels and builds with 64-bit integers rename OpenBLAS's functions. `None` as soon as `visit` gives that.
pub fn for_each_spelling(name: &str, visit: &mut dyn FnMut(&str) -> Option<()>) -> Option<()> {
    "* *64_ *_64 scipy_* scipy_*64_".split(' ').filter_map(|it| it.split_once('*')).try_for_each(|(prefix, suffix)| {
        let mut spelling = Text::<48>::new();
        spelling.push_all(&[prefix.as_bytes(), name.as_bytes(), suffix.as_bytes()])?;
        visit(str::from_utf8(&spelling).ok()?)
    })
}

/// Whether it may rely on OpenMP's default, which PyTorch's setter changes, and is no part of PyTorch.
pub fn is_other_openmp_code(library: &impl Library) -> bool {
    const PARTS: &str = "libtorch* libdnnl* libfbgemm* libmkl_* libgomp* libomp* libiomp* lib*blas* liblapack*";
    !is_among(PARTS, library.file_name())
        && "GOMP_parallel* __kmpc_fork_call* omp_get_max_threads*".split(' ').any(|name| library.imports(name))
        && !library.imports(TORCH_GETTER)
}
