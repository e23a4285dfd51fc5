//! Made-up words, so that no generated value belongs to anyone.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

const SYLLABLES: [&str; 24] = [
    "ba", "cor", "del", "en", "fi", "gar", "hol", "is", "ja", "kel", "lo", "mar", "nu", "ol", "pen", "ra", "sil",
    "tor", "ul", "ven", "wy", "xa", "yor", "zel",
];

/// Words of two or three syllables, in lower case.
pub static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = SplitMix64::seed_from_u64(0);
    let mut word = || {
        (0..rng.random_range(2..=3u32))
            .map(|_| SYLLABLES[rng.random_range(0..SYLLABLES.len() as u32) as usize])
            .collect()
    };
    (0..4096).map(|_| word()).collect()
});

/// The words with spaces between them. A text is a stretch of this.
pub static PROSE: LazyLock<String> = LazyLock::new(|| WORDS.join(" ") + " ");

/// What trips up a careless CSV writer or a wrong encoding.
pub const AWKWARD: [&str; 8] = ["\"so\"", ", ", "\n", "é", "ü, ß", "\r\n", "日本", "'; 5\""];
