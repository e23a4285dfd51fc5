//! Other systems have no namespaces, so no fence can be built.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::process::Command;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::Result;

use super::{Reach, SourceAddresses, no_fence};

const CAUSE: &str = "that needs Linux";

pub enum Fence {}

impl Fence {
    pub fn check() -> Result<()> {
        Err(no_fence(CAUSE))
    }

    pub fn build(_: Option<&SourceAddresses>, _: &DbUrl, _: &[Reach], _: &ScratchFolder) -> Result<Fence> {
        Err(no_fence(CAUSE))
    }

    pub fn take_database_listeners(&mut self) -> Option<(Vec<OwnedFd>, SocketAddr)> {
        match *self {}
    }

    pub fn enclose(&self, _: &mut Command) {
        match *self {}
    }

    pub fn advice(&self, _: &str) -> Option<String> {
        match *self {}
    }
}
