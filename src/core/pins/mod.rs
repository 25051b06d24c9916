//! Affinity masks: those that a program reads, sets, and hands on.
//!
//! No mask gets wider than the one that the process started with, unless the program asks for that. A pin that the
//! kernel takes stands, unless the program took its count for a range.
//!
//! A pin comes in by [`set`], and [`reading`] says what it means and where it goes. [`masks`] reads it
//! back from the [`history`]. [`team`] keeps a runtime's pin from all else that its thread starts.

pub mod binding;
pub(crate) mod hand_on;
pub(crate) mod history;
pub mod masks;
mod reading;
mod set;
pub mod team;

pub use set::{NotMade, Thread, create_pinned, pin};

use crate::denials::Trials;

pub trait System: crate::log::System + Trials {
    /// Whether `tid` is a thread of this process.
    fn is_own_thread(&self, tid: i32) -> bool;

    fn current_cpu(&self) -> usize;
}

#[cfg(test)]
mod tests;
