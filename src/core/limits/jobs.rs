//! What a build's jobs use.
