//! Decisions: facts go in, and a decision comes out with its reason. Nothing here keeps a process's state.

pub mod added;
pub mod audience;
pub mod binding;
pub mod budget;
pub mod callers;
pub mod container;
pub mod counts;
pub mod cpu_files;
pub mod denial;
pub mod load;
pub mod memory;
pub mod mpi;
pub mod ordinary;
pub mod pin_history;
pub mod pins;
pub mod places;
pub mod preload_list;
pub mod refusal;
pub mod request;
pub mod runtime_pin;
pub mod sharing;
pub mod start;
pub mod supply;
pub mod view;
pub mod virtual_files;
pub mod waiting;
