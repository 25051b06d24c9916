//! The libraries whose pools spin, and those that are known to use OpenMP in some way.

use crate::kernel::pools::Library;
use crate::limits::environment::Environment;
use crate::policy::counts::OPENBLAS_VARIABLES;
use crate::text::is_among;
use core::ops::Range;

/// MKL, and OpenBLAS where it is built for OpenMP, take their size from the OpenMP runtime. BLIS has one thread unless
/// it is given a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// With threads of its own.
    Blas,
    OpenMp,
}

/// What a call of a redirected function means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Get,
    /// The first argument is the size.
    Set,
    /// It sets the size, or may, by an argument of another kind.
    Configure,
    /// It starts a team. The third argument is its size, or 0 for the default.
    Team,
    /// It gives the size of the calling thread's next `NextTeam`.
    SizeNextTeam,
    NextTeam,
    /// An `if` clause has called that team off.
    NoTeam,
    /// Some programs take the number of CPUs for the size of a team.
    CountCpus,
    /// OpenBLAS takes one of its locks.
    Lock,
}

impl Role {
    pub const ALL: [Self; 9] = [
        Self::Get,
        Self::Set,
        Self::Configure,
        Self::Team,
        Self::SizeNextTeam,
        Self::NextTeam,
        Self::NoTeam,
        Self::CountCpus,
        Self::Lock,
    ];
}

/// The one function that every build of OpenBLAS calls by name early in a large call. Wheels bind their own directly.
pub const BLAS_LOCK: &str = "pthread_mutex_lock";

/// The functions of OpenBLAS that its locks are told apart by: [`ALLOCATES`] and [`FREES`], then two that hand out work.
pub const BLAS_LOCKERS: &str = "blas_memory_alloc blas_memory_free exec_blas exec_blas_async";
pub const ALLOCATES: usize = 0;
pub const FREES: usize = 1;

impl Family {
    /// This runs for every library of every process, and most are turned down by one look in a hash table.
    pub fn of(library: &impl Library) -> Option<Self> {
        if library.integer("blas_cpu_number").is_some() {
            // One build takes no lock to allocate, so a lowered size could never rise. The other pins its threads.
            let is_unusual =
                || library.imports("pthread_key_create") || library.function("gotoblas_set_affinity").is_some();
            (library.imports("pthread_create") && !library.imports("omp_get_max_threads") && !is_unusual())
                .then_some(Self::Blas)
        } else {
            // A library with a runtime built into it can call that unseen.
            library.function("GOMP_parallel")?;
            is_among("libgomp* libomp* libiomp*", library.file_name()).then_some(Self::OpenMp)
        }
    }

    /// The addresses behind [`crate::kernel::pools::Blas`] or [`crate::kernel::pools::OpenMp`].
    pub fn controls(self, library: &impl Library) -> Option<[usize; 3]> {
        let (integer, function) = (|name| library.integer(name), |name| library.function(name).map(|code| code.start));
        Some(match self {
            Self::Blas => [integer("blas_cpu_number")?, integer("blas_num_threads")?, integer("blas_server_avail")?],
            Self::OpenMp => {
                [function("omp_get_max_threads")?, function("omp_set_num_threads")?, function("omp_in_parallel")?]
            }
        })
    }

    /// A user who has sized a pool or placed its threads has tuned it already.
    pub fn is_tuned_by_user(self, environment: &dyn Environment) -> bool {
        let variables = match self {
            Self::Blas => OPENBLAS_VARIABLES,
            Self::OpenMp => {
                "OMP_NUM_THREADS OMP_NUM_THREADS_ALL OMP_PLACES OMP_PROC_BIND GOMP_CPU_AFFINITY KMP_AFFINITY \
                 KMP_HW_SUBSET"
            }
        };
        variables.split_ascii_whitespace().any(|name| environment.has(name))
    }

    /// The exported functions that are redirected, where the library has them.
    pub fn functions(self) -> impl Iterator<Item = (Role, &'static str)> + Clone {
        let names = move |role| match (self, role) {
            (Self::Blas, Role::Get) => {
                "openblas_get_num_threads openblas_get_num_threads64_ openblas_get_num_threads_64 \
                 scipy_openblas_get_num_threads scipy_openblas_get_num_threads64_"
            }
            (Self::Blas, Role::Set) => {
                "openblas_set_num_threads openblas_set_num_threads64_ openblas_set_num_threads_64 \
                 scipy_openblas_set_num_threads scipy_openblas_set_num_threads64_ openblas_set_num_threads_local"
            }
            (Self::Blas, Role::Configure) => {
                "openblas_set_num_threads_ openblas_set_num_threads_64_ scipy_openblas_set_num_threads_ \
                 scipy_openblas_set_num_threads_64_"
            }
            (Self::OpenMp, Role::Get) => "omp_get_max_threads omp_get_max_threads_",
            (Self::OpenMp, Role::Set) => "omp_set_num_threads ompc_set_num_threads",
            (Self::OpenMp, Role::Configure) => "omp_set_num_threads_ omp_set_num_threads_8_ kmp_set_defaults",
            (Self::OpenMp, Role::Team) => {
                "GOMP_parallel GOMP_parallel_start GOMP_parallel_reductions GOMP_parallel_sections \
                 GOMP_parallel_sections_start GOMP_parallel_loop_static GOMP_parallel_loop_static_start \
                 GOMP_parallel_loop_dynamic GOMP_parallel_loop_dynamic_start GOMP_parallel_loop_guided \
                 GOMP_parallel_loop_guided_start GOMP_parallel_loop_runtime GOMP_parallel_loop_runtime_start \
                 GOMP_parallel_loop_nonmonotonic_dynamic GOMP_parallel_loop_nonmonotonic_guided \
                 GOMP_parallel_loop_nonmonotonic_runtime GOMP_parallel_loop_maybe_nonmonotonic_runtime"
            }
            (Self::OpenMp, Role::SizeNextTeam) => "__kmpc_push_num_threads",
            (Self::OpenMp, Role::NextTeam) => "__kmpc_fork_call __kmpc_fork_call_if",
            (Self::OpenMp, Role::NoTeam) => "__kmpc_serialized_parallel",
            (Self::OpenMp, Role::CountCpus) => "omp_get_num_procs omp_get_num_procs_",
            _ => "",
        };
        Role::ALL.into_iter().flat_map(move |role| names(role).split_ascii_whitespace().map(move |name| (role, name)))
    }
}

/// What some code does with OpenMP's default size, and so when that may change under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// It may size an array by one answer and loop by the next, even in a forked child. So its answer never changes.
    Unknown,
    /// It asks anew for each job. A forked child's answer may be lower, and after that it stays.
    AsksForEachJob,
    /// The same, but it sets each thread's size to MKL's, or to the number of cores. It first does so as it is
    /// imported, when every worker is busy, so no decision is made before that.
    SetsDefault,
    /// It asks at each call, and gives each team its size.
    AsksForEachCall,
    /// The same, but its calls share buffers that it frees when the answer falls.
    AsksForEachCallWithSharedBuffers,
    /// It calls on behalf of a script, such as threadpoolctl, and starts no team.
    Script,
    /// The function in which one of the others notes the default.
    SetUp,
}

/// A client is known by its file's name, or by a function that it exports.
const CLIENTS: [(Client, &str, &str); 5] = [
    (Client::AsksForEachJob, "libmkl_* lib_lightgbm* lightgbm.so libxgboost* xgboost.so", ""),
    (Client::SetsDefault, "libtorch*", ""),
    (Client::AsksForEachCall, "_openmp_helpers.*", ""), // scikit-learn
    (Client::AsksForEachCallWithSharedBuffers, "", "blas_memory_alloc"),
    (Client::Script, "libffi* _ctypes.* _cffi_backend.*", "Py_Initialize"),
];

/// The functions that differ from the rest of their client. The second is behind `torch.set_num_threads`.
const EXCEPTIONS: [(Client, &str); 2] =
    [(Client::SetUp, "blas_thread_init"), (Client::Unknown, "_ZN2at15set_num_threadsEi")];

impl Client {
    pub const ALL: [Self; 7] = [
        Self::Unknown,
        Self::AsksForEachJob,
        Self::SetsDefault,
        Self::AsksForEachCall,
        Self::AsksForEachCallWithSharedBuffers,
        Self::Script,
        Self::SetUp,
    ];

    /// The parts of a library that are known clients, the narrowest first.
    pub fn within(library: &impl Library) -> impl Iterator<Item = (Self, Range<usize>)> {
        let is_it = |files, function| is_among(files, library.file_name()) || library.function(function).is_some();
        let row = CLIENTS.iter().find(|(_, files, function)| is_it(files, function));
        row.into_iter().flat_map(move |&(client, ..)| {
            let exceptions = EXCEPTIONS.iter().filter_map(|&(client, name)| Some((client, library.function(name)?)));
            exceptions.chain([(client, library.span())])
        })
    }
}
