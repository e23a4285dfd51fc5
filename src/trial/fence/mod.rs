//! Keeps a job from everything but its scratch database: the source's address leads to the copy, and no other network exists.
//!
//! It guards against accidents, and is no sandbox for hostile code. docs/fence.md says what is fenced.

#[cfg(target_os = "linux")]
mod linux;
mod reach;
mod source;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use rowgauge_io::error::Error;

#[cfg(target_os = "linux")]
pub use self::linux::Fence;
pub use self::reach::Reach;
pub use self::source::SourceAddresses;
#[cfg(not(target_os = "linux"))]
pub use self::unsupported::Fence;

fn no_fence(cause: &str) -> Error {
    Error::unavailable(format!(
        "cannot fence the job: {cause}. The fence keeps a job from the original database, from mail and from APIs. \
         To run without it, add --unfenced; the command must then take {{db}}, and nothing stops it from reaching them"
    ))
}
