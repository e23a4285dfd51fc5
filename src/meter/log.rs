//! What a child wrote before it ended.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use rowgauge_io::text::secret;

use super::runtime::is_notice;

/// The last lines of a log, without passwords or control characters.
pub fn last_lines(log: &Path) -> String {
    const LINES: usize = 8;
    const BYTES: u64 = 2000;
    let mut tail = Vec::new();
    let mut cut = false;
    if let Ok(mut file) = File::open(log) {
        cut = file.seek(SeekFrom::End(-(BYTES as i64))).is_ok();
        let _ = file.take(BYTES).read_to_end(&mut tail);
    }
    let text = String::from_utf8_lossy(&tail);
    // The word that was cut may be the end of a password.
    let text = if cut { text.trim_start_matches(|c: char| !c.is_whitespace()) } else { &text };
    let text = secret::redact(&console::strip_ansi_codes(text)).replace(|c: char| c.is_control() && c != '\n', " ");
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !is_notice(line)).collect();
    lines[lines.len().saturating_sub(LINES)..].join("\n")
}
