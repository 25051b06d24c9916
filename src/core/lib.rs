//! What tamer reads, decides and says. The library and the command share all of it.
//!
//! This code runs inside hooks, so it allocates nothing, takes no lock and never panics. It reaches the system only
//! through [`kernel::Kernel`], and each feature's own small trait.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

/// Declares a struct with the value that each field starts with, and a constant that has those values.
macro_rules! starting_values {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident from $constant:ident {
        $($(#[$doc:meta])* $seen_by:vis $field:ident: $type:ty = $value:expr,)*
    }) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$doc])* $seen_by $field: $type,)*
        }

        impl $name {
            #[allow(clippy::declare_interior_mutable_const, reason = "it is only ever a starting value")]
            pub const $constant: Self = Self { $($field: $value),* };
        }
    };
}

// What the features share.
#[macro_use]
pub mod log;
pub mod call;
pub mod cpus;
pub mod errno;
pub mod kernel;
pub mod proc;
pub mod settings;
pub mod state;
pub mod status;
pub mod text;

// The features.
pub mod budget;
pub mod builds;
pub mod denials;
pub mod pins;
pub mod queue;
pub mod start;
pub mod view;
pub mod workers;

pub mod life;

#[cfg(test)]
mod fake;
#[cfg(test)]
mod fixture;
#[cfg(any(test, feature = "slices"))]
#[path = "tests/slices.rs"]
mod slices;
