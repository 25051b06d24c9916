//! The hooks for thread pools that spin.
