//! One thing that `doctor` has to say.

use serde::Serialize;

#[derive(Serialize)]
pub struct Finding {
    pub cause: String,
    /// False for a note, which leaves the exit status at 0.
    pub problem: bool,
    pub message: String,
    /// Any one of these helps, and the first is the one to try.
    pub commands: Vec<String>,
}

impl Finding {
    pub fn new(cause: &str, problem: bool, message: String, commands: impl IntoIterator<Item = String>) -> Self {
        Self { cause: cause.into(), problem, message, commands: commands.into_iter().collect() }
    }
}
