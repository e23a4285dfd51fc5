//! The inner loop of every text format: does this value hold a byte that needs escaping?

/// Whether `text` holds any of four bytes. Most values are too short for `memchr` to repay its set-up.
#[inline(always)]
pub fn has_any(text: &[u8], [a, b, c, d]: [u8; 4]) -> bool {
    has(text, |byte| (byte == a) | (byte == b) | (byte == c) | (byte == d))
}

/// Whether `text` holds a byte that is `wanted`, which must have no branch and must not want zero.
#[inline(always)]
pub fn has(text: &[u8], wanted: impl Fn(u8) -> bool + Copy) -> bool {
    if let Some(last) = text.last_chunk::<16>() {
        for block in text.as_chunks::<16>().0 {
            if in_block(block, wanted) {
                return true;
            }
        }
        return in_block(last, wanted);
    }
    let mut block = [0; 16];
    if let (Some(first), Some(last)) = (text.first_chunk::<8>(), text.last_chunk::<8>()) {
        block[..8].copy_from_slice(first);
        block[8..].copy_from_slice(last);
    } else if let (Some(first), Some(last)) = (text.first_chunk::<4>(), text.last_chunk::<4>()) {
        block[..4].copy_from_slice(first);
        block[4..8].copy_from_slice(last);
    } else {
        return text.iter().any(|&byte| wanted(byte));
    }
    in_block(&block, wanted)
}

/// Without a branch, this compiles to a few vector compares.
#[inline(always)]
fn in_block(block: &[u8; 16], wanted: impl Fn(u8) -> bool) -> bool {
    let mut found = false;
    for &byte in block {
        found |= wanted(byte);
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_a_byte_at_every_place_of_every_length() {
        for length in 0..70 {
            assert!(!super::has_any(&vec![b'x'; length], *b",\"\r\n"));
            for place in 0..length {
                let mut text = vec![b'x'; length];
                text[place] = b",\"\r\n"[place % 4];
                assert!(super::has_any(&text, *b",\"\r\n"), "{place} of {length}");
            }
        }
    }
}
