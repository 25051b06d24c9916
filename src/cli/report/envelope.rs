//! What log drivers put around a program's lines. Each of them cuts a long line into pieces.

use serde::Deserialize;
use serde_json::Value;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// These two bound the memory. Past either, pieces go on unjoined, and join up unless another stream comes between.
const MOST_STREAMS: usize = 16;
const MOST_HELD: usize = 256 << 10;

pub struct Piece<'a> {
    /// The pieces of different streams may alternate.
    stream: &'a [u8],
    text: Cow<'a, [u8]>,
    ends_line: bool,
}

impl<'a> Piece<'a> {
    pub fn whole(line: &'a str) -> Self {
        Self { stream: b"", text: line.as_bytes().into(), ends_line: true }
    }

    /// Kubernetes and podman: `TIME STREAM TAG TEXT`, where the tag is `F` for a line's last piece and otherwise `P`.
    pub fn of_cri(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(4, |&byte| byte == b' ').skip(1);
        let stream = fields.next().filter(|&stream| stream == b"stdout" || stream == b"stderr")?;
        let (tag, text) = (fields.next()?.trim_ascii_end(), fields.next().unwrap_or_default());
        let text = text.strip_suffix(b"\r\n").or(text.strip_suffix(b"\n")).unwrap_or(text);
        matches!(tag, b"P" | b"F").then(|| Self { stream, text: text.into(), ends_line: tag == b"F" })
    }

    pub fn of_json(entry: &'a Value) -> Option<Self> {
        Self::of_docker(entry).or_else(|| Self::of_journal(entry))
    }

    /// `{"log": TEXT, "stream": STREAM}`, where only a line's last piece has the newline.
    fn of_docker(entry: &'a Value) -> Option<Self> {
        let (text, stream) = (entry["log"].as_str()?, entry["stream"].as_str()?.as_bytes());
        let bare = text.strip_suffix('\n');
        Some(Self { stream, text: bare.unwrap_or(text).as_bytes().into(), ends_line: bare.is_some() })
    }

    /// `{"MESSAGE": TEXT}`, where the text is an array of bytes if it has a control character.
    fn of_journal(entry: &'a Value) -> Option<Self> {
        let text = match &entry["MESSAGE"] {
            Value::String(text) => text.as_bytes().into(),
            bytes => Vec::deserialize(bytes).ok()?.into(),
        };
        let stream = ["CONTAINER_PARTIAL_ID", "_STREAM_ID", "_PID"].iter().find_map(|key| entry[key].as_str());
        let goes_on = entry["_LINE_BREAK"] == "line-max" || entry["CONTAINER_PARTIAL_MESSAGE"] == "true";
        Some(Self { stream: stream.unwrap_or_default().as_bytes(), text, ends_line: !goes_on })
    }
}

/// Holds each stream's pieces until its line ends.
#[derive(Default)]
pub struct Joiner(BTreeMap<Vec<u8>, Vec<u8>>);

impl Joiner {
    pub fn join(&mut self, piece: &Piece, mut pass_on: impl FnMut(&[u8])) {
        let mut line = self.0.remove(piece.stream).unwrap_or_default();
        line.extend_from_slice(&piece.text);
        if piece.ends_line {
            line.push(b'\n');
        } else if line.len() < MOST_HELD && self.0.len() < MOST_STREAMS {
            self.0.insert(piece.stream.into(), line);
            return;
        }
        pass_on(&line);
    }

    pub fn finish(self, mut pass_on: impl FnMut(&[u8])) {
        self.0.into_values().for_each(|line| pass_on(&[&line[..], b"\n"].concat()));
    }
}
