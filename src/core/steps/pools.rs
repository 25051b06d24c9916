//! The steps for thread pools that spin.
