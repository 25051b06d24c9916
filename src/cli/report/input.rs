//! From a stored file to lines of UTF-8.

use super::envelope::{Joiner, Piece};
use super::scan::Scanner;
use super::sums::Sums;
use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::os::unix::fs::FileTypeExt;

/// A longer line is read in parts. Container runtimes cut theirs far shorter.
const PART: u64 = 256 << 10;
const GZIP: &[u8] = b"\x1f\x8b";
/// Formats that would read as noise: how each starts, its name, and the command that gives its text.
const PACKED: [(&[u8], &str, &str); 5] = [
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -dc"),
    (b"\xfd7zXZ\0", "compressed with xz", "xz -dc"),
    (b"BZh91AY", "compressed with bzip2", "bzip2 -dc"),
    (b"PK\x03\x04", "a zip archive", "unzip -p"),
    (b"LPKSHHRH", "a binary journal", "journalctl -o json --file"),
];

/// Adds the file's records to `sums`. Of a gzip stream that ends badly it adds what there is, and gives the fault.
pub fn read(mut file: File, sums: &mut Sums) -> Result<Option<io::Error>> {
    let mut head = Vec::new();
    file.by_ref().take(8).read_to_end(&mut head)?;
    let is_endless = file.metadata()?.file_type().is_char_device() && !file.is_terminal() && !head.is_empty();
    ensure!(!is_endless, "it is a device, not a log");
    if let Some((_, format, command)) = PACKED.iter().find(|(magic, ..)| head.starts_with(magic)) {
        bail!("it is {format}; use {command} FILE | tamer report");
    }
    let bytes = head.chain(file);
    if !head.starts_with(GZIP) {
        read_text(bytes, sums)?;
        return Ok(None);
    }
    match read_text(MultiGzDecoder::new(bytes), sums) {
        Err(error) if error.raw_os_error().is_some() => Err(error.into()),
        result => Ok(result.err()),
    }
}

fn read_text(bytes: impl Read, sums: &mut Sums) -> io::Result<()> {
    let mut text = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
    let (mut scanner, mut joiner, mut line) = (Scanner::new(0), Joiner::default(), Vec::new());
    let result = loop {
        line.clear();
        let read = skip_nuls(&mut text).and_then(|()| text.by_ref().take(PART).read_until(b'\n', &mut line));
        match Piece::of_cri(&line) {
            Some(piece) => joiner.join(&piece, |text| scanner.push(text, sums)),
            None => scanner.push(&line, sums),
        }
        if !matches!(read, Ok(1..)) {
            break read.map(drop);
        }
    };
    joiner.finish(|text| scanner.push(text, sums));
    scanner.finish(sums);
    result
}

/// logrotate's `copytruncate` leaves a hole as long as the old log.
fn skip_nuls(text: &mut impl BufRead) -> io::Result<()> {
    while let nuls @ 1.. = text.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
        text.consume(nuls);
    }
    Ok(())
}
