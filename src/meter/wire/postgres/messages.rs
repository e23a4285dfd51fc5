//! How PostgreSQL's messages are laid out: a tag, a length and a body.

use crate::meter::wire::frames::Frames;

pub const HEADER: usize = 5;

pub fn body_length(&[_, length @ ..]: &[u8; HEADER]) -> usize {
    (u32::from_be_bytes(length) as usize).saturating_sub(4)
}

pub fn frames() -> Frames<HEADER> {
    Frames::new(body_length)
}

/// A message whose body is these parts, one after another.
pub fn message(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length = 4 + parts.iter().map(|part| part.len()).sum::<usize>();
    let mut message = Vec::with_capacity(1 + length);
    message.push(tag);
    message.extend((length as u32).to_be_bytes());
    parts.iter().for_each(|part| message.extend(*part));
    message
}
