//! Finds the messages in a stream as it arrives, without keeping them.

/// Splits a stream in which each message starts with `HEADER` bytes that give its length.
pub struct Frames<const HEADER: usize> {
    body_length: fn(&[u8; HEADER]) -> usize,
    header: [u8; HEADER],
    header_bytes: usize,
    body_left: usize,
}

/// Each message is a `Start`, any number of `Body` and an `End`.
pub enum Part<'a, const HEADER: usize> {
    /// With the header, and the length of the body.
    Start([u8; HEADER], usize),
    Body(&'a [u8]),
    End,
}

impl<const HEADER: usize> Frames<HEADER> {
    pub fn new(body_length: fn(&[u8; HEADER]) -> usize) -> Self {
        Frames { body_length, header: [0; HEADER], header_bytes: 0, body_left: 0 }
    }

    /// Takes the next part off `input`. None if that needs more bytes.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Part<'a, HEADER>> {
        let mut take = |most: usize| input.split_off(..most.min(input.len())).unwrap_or_default();
        if self.header_bytes < HEADER {
            let bytes = take(HEADER - self.header_bytes);
            self.header[self.header_bytes..][..bytes.len()].copy_from_slice(bytes);
            self.header_bytes += bytes.len();
            if self.header_bytes < HEADER {
                return None;
            }
            self.body_left = (self.body_length)(&self.header);
            return Some(Part::Start(self.header, self.body_left));
        }
        if self.body_left == 0 {
            self.header_bytes = 0;
            return Some(Part::End);
        }
        let bytes = take(self.body_left);
        self.body_left -= bytes.len();
        (!bytes.is_empty()).then_some(Part::Body(bytes))
    }
}

/// Reads the fields of a message. Each method gives None if the message ends first.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn array<const COUNT: usize>(&mut self) -> Option<[u8; COUNT]> {
        self.bytes(COUNT)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// The bytes up to a NUL.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let string = self.bytes(memchr::memchr(0, self.0)?);
        self.byte();
        string
    }
}
