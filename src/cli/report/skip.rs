//! Lines that are not records.

use serde_json::Value;
use tamer_core::log::FORMAT_VERSION;

/// The limit on nesting is serde_json's own: under 128 levels.
pub const LONGEST_RECORD: usize = 1 << 20;

/// Why a line gave no event, from the least telling reason to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Other,
    Mention,
    NotLoaded,
    Broken,
    Text,
    Newer,
    OverLimit,
}

impl Skip {
    /// `None` for a blank, and for what stands between the records of an array or a sequence.
    pub fn of_text(text: &str) -> Option<Self> {
        let visible = text.trim_matches(|c| c <= ' ' || c == '\u{feff}');
        let is_punctuation = visible.len() <= 4 && visible.chars().all(|c| "[], ".contains(c));
        Some(match text.contains("tamer") {
            true if text.contains("tamer[") => Self::Text,
            true if text.contains("cannot be preloaded") => Self::NotLoaded,
            _ if is_part_of_a_record(text) => Self::Broken,
            true => Self::Mention,
            false if is_punctuation => return None,
            false => Self::Other,
        })
    }

    pub fn of_fields(value: &Value) -> Self {
        match value.get("time_ms").and(value.get("version")) {
            Some(version) if version.as_u64() > Some(FORMAT_VERSION) => Self::Newer,
            Some(_) => Self::Broken,
            None => Self::Other,
        }
    }

    pub fn explain(self) -> Option<String> {
        Some(match self {
            Self::Other => return None,
            Self::Mention => "with tamer's name, but no record: tamer writes those with TAMER_LOG_FORMAT=json".into(),
            Self::NotLoaded => "in which the loader can't load the library: check the path in LD_PRELOAD".into(),
            Self::Broken => "with a record that is cut short or altered".into(),
            Self::Text => "in tamer's text format: log with TAMER_LOG_FORMAT=json".into(),
            Self::Newer => "from a newer tamer: upgrade this one".into(),
            Self::OverLimit => format!("with a record over {} MiB, or nested 128 deep", LONGEST_RECORD >> 20),
        })
    }
}

/// Log rotation and `tail -c` cut a record's first bytes off. What is left has one of its fields, or its last ones.
fn is_part_of_a_record(text: &str) -> bool {
    let has = |field: &str| text.contains(&format!("{field}\":\""));
    let is_tail = text.trim_end().ends_with(".\"}") && !text.contains("\":");
    text.contains("\"time_ms") || is_tail || (has("message") && (has("caller") || has("program"))) || has("\"fix")
}
