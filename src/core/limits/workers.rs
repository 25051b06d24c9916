//! The workers beside a process.
