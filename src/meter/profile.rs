//! Runs work under dhat, and folds its stacks into the lines of code that a user can change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rowgauge_io::error::{Error, OnPath, Result};
use rowgauge_io::{db, row};
use serde::Deserialize;

use super::heap;
use crate::results::{Profile, Site};

/// Deep enough to climb out of SQLite and a driver.
const FRAMES: usize = 96;
const SITES_KEPT: usize = 10;

/// Peak heap and allocations by dhat's count, without call sites.
pub fn count<T>(work: impl FnOnce() -> T) -> (T, heap::Usage) {
    let _profiler = dhat::Profiler::builder().testing().trim_backtraces(Some(4)).build();
    let (result, _) = heap::count(true, work);
    let stats = dhat::HeapStats::get();
    (result, heap::Usage { peak: stats.max_bytes as u64, allocations: stats.total_blocks })
}

/// Profiles `work`, and leaves dhat's own file at `file`.
pub fn record<T>(file: &Path, rows: u64, work: impl FnOnce() -> T) -> Result<(T, Profile)> {
    let profiler = dhat::Profiler::builder().file_name(file).trim_backtraces(Some(FRAMES)).build();
    let (result, counted) = heap::count(true, || profiled_work(work));
    let peak = dhat::HeapStats::get().max_bytes as u64;
    drop(profiler);
    let dhat = serde_json::from_slice(&std::fs::read(file).on("read", file)?)
        .map_err(|error| Error::unavailable(format!("dhat wrote a file that cannot be read: {error}")))?;
    Ok((result, Profile { rows, peak, counted_peak: counted.peak, sites: sites(&dhat) }))
}

/// Marks the bottom of the stacks: what lies below it is the harness.
#[inline(never)]
fn profiled_work<T>(work: impl FnOnce() -> T) -> T {
    std::hint::black_box(work())
}

#[derive(Deserialize)]
struct DhatFile {
    #[serde(rename = "pps")]
    stacks: Vec<Stack>,
    #[serde(rename = "ftbl")]
    frames: Vec<String>,
}

#[derive(Deserialize)]
struct Stack {
    #[serde(rename = "gb", default)]
    bytes_at_peak: u64,
    #[serde(rename = "tbk")]
    allocations: u64,
    #[serde(rename = "fs")]
    frames: Vec<usize>,
}

struct Frame {
    function: String,
    place: Option<(PathBuf, u32)>,
}

/// Whose code a frame is. A site is the innermost frame of the highest rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Runtime,
    Dependency,
    /// Our own layers that hold memory on a strategy's behalf.
    Plumbing,
    Rowgauge,
    User,
}

impl Owner {
    fn of_file(path: &Path) -> Owner {
        // `file!()` is relative in a workspace, and absolute in a dependency.
        let is_beside = |file: &str| {
            Path::new(file).parent().is_some_and(|module| path.ancestors().any(|folder| folder.ends_with(module)))
        };
        let text = path.to_string_lossy();
        let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        if path.starts_with(concat!(env!("CARGO_MANIFEST_DIR"), "/src")) {
            if is_beside(file!()) { Owner::Runtime } else { Owner::Rowgauge }
        } else if path.starts_with(rowgauge_io::SOURCE_FOLDER) {
            if is_beside(db::FILE) || is_beside(row::FILE) { Owner::Plumbing } else { Owner::Rowgauge }
        } else if has(&["/rustc/", "/rustlib/", "/rust/deps/"]) || !text.ends_with(".rs") {
            Owner::Runtime
        } else if has(&["/registry/src/", "/git/checkouts/", "/vendor/"]) {
            Owner::Dependency
        } else {
            Owner::User
        }
    }
}

impl Frame {
    fn owner(&self) -> Owner {
        match &self.place {
            // These are placed on the line that declares the allocator.
            _ if self.function.contains("__rust") => Owner::Runtime,
            Some((path, _)) => Owner::of_file(path),
            // Without line tables, only the function's name tells.
            None => match self.function.trim_start_matches(['<', '&']).split_once("::") {
                None | Some(("std" | "core" | "alloc" | "hashbrown" | "dhat" | "backtrace", _)) => Owner::Runtime,
                Some(("rowgauge" | "rowgauge_io", rest)) if rest.contains("meter") => Owner::Runtime,
                Some(("rowgauge" | "rowgauge_io", _)) => Owner::Plumbing,
                Some((name, _)) if is_this_program(name) => Owner::User,
                Some(_) => Owner::Dependency,
            },
        }
    }

    /// The last two parts of the function's path, without generics and closures. The location tells the rest.
    fn short_name(&self) -> Option<String> {
        let (mut depth, mut plain) = (0, String::new());
        // `<Type as Trait>::method` is known by its type.
        let name = self
            .function
            .strip_prefix('<')
            .and_then(|rest| Some(format!("{}::{}", rest.split_once(" as ")?.0, rest.rsplit_once(">::")?.1)));
        for c in name.as_ref().unwrap_or(&self.function).chars() {
            depth += i32::from(c == '<');
            plain.extend((depth == 0).then_some(c));
            depth -= i32::from(c == '>' && depth > 0);
        }
        let parts: Vec<_> = plain.split("::").filter(|part| !part.is_empty() && !part.starts_with('{')).collect();
        (!parts.is_empty()).then(|| parts[parts.len().saturating_sub(2)..].join("::"))
    }

    fn location(&self) -> Option<String> {
        let (path, line) = self.place.as_ref()?;
        let parts: Vec<_> = path.iter().collect();
        let folders = ["src", "benches", "tests", "examples"];
        let start = parts.iter().rposition(|part| folders.iter().any(|folder| part == folder));
        let short: PathBuf = parts[start.unwrap_or(parts.len().saturating_sub(2))..].iter().collect();
        Some(format!("{}:{line}", short.display()))
    }
}

fn is_this_program(crate_name: &str) -> bool {
    let program = std::env::current_exe().unwrap_or_default();
    program.file_name().is_some_and(|name| name.to_string_lossy().replace('-', "_").starts_with(crate_name))
}

/// The frames at an address, innermost first. dhat's file cuts paths too short to tell whose code they are.
fn resolve(address: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::resolve(address as *mut _, |symbol| {
        frames.push(Frame {
            function: symbol.name().map_or_else(|| "?".to_owned(), |name| format!("{name:#}")),
            place: symbol.filename().map(Path::to_owned).zip(symbol.lineno()),
        });
    });
    frames
}

/// The file, line and function of each of the user's frames at these addresses.
///
/// It stops at an async runtime that the user's code entered, since that line does not tell what the runtime was doing.
pub fn users_frames(addresses: impl Iterator<Item = usize>) -> Vec<(PathBuf, u32, String)> {
    let frames: Vec<_> = addresses.flat_map(resolve).filter(|frame| frame.owner() != Owner::Runtime).collect();
    let enters_runtime = |pair: &[Frame]| pair[0].function.ends_with("block_on") && pair[1].owner() == Owner::User;
    let inside = &frames[..frames.windows(2).position(enters_runtime).unwrap_or(frames.len())];
    let described =
        |frame: &Frame| frame.place.clone().map(|(file, line)| (file, line, frame.short_name().unwrap_or_default()));
    let inside = inside.iter().take_while(|frame| !frame.function.contains("trial::child"));
    inside.filter(|frame| frame.owner() == Owner::User).filter_map(described).collect()
}

fn sites(dhat: &DhatFile) -> Vec<Site> {
    let address = |frame: &String| usize::from_str_radix(frame.strip_prefix("0x")?.split(':').next()?, 16).ok();
    let addresses: Vec<_> = dhat.frames.iter().map(address).collect();
    let mut resolved = HashMap::new();
    for &address in addresses.iter().flatten() {
        resolved.entry(address).or_insert_with(|| resolve(address));
    }
    let mut totals = HashMap::<_, (u64, u64)>::new();
    for stack in &dhat.stacks {
        let frames = stack.frames.iter().filter_map(|&frame| addresses[frame]).flat_map(|address| &resolved[&address]);
        let frames: Vec<_> = frames.take_while(|frame| !frame.function.contains("profiled_work")).collect();
        let Some(site) = frames.iter().rev().max_by_key(|frame| frame.owner()) else { continue };
        let in_sqlite = frames.iter().any(|frame| frame.function.starts_with("sqlite3"));
        // An inlined closure has no name of its own, and takes that of the function around it.
        let file = |frame: &Frame| frame.place.clone().map(|(path, _)| path);
        let outwards =
            frames.iter().skip_while(|frame| !std::ptr::eq(**frame, *site)).filter(|frame| file(frame) == file(site));
        let function = outwards.filter_map(|frame| frame.short_name()).next().unwrap_or_else(|| "a closure".into());
        let total = totals.entry((function, site.location(), in_sqlite)).or_default();
        *total = (total.0 + stack.bytes_at_peak, total.1 + stack.allocations);
    }
    let site = |((function, location, in_sqlite), (bytes_at_peak, allocations))| Site {
        function,
        location,
        in_sqlite,
        bytes_at_peak,
        allocations,
    };
    let mut sites: Vec<Site> = totals.into_iter().map(site).collect();
    sites.sort_by(|a, b| {
        (b.bytes_at_peak, b.allocations, &a.location).cmp(&(a.bytes_at_peak, a.allocations, &b.location))
    });
    let mut rest = sites.split_off(SITES_KEPT.min(sites.len()));
    rest.sort_by_key(|site| std::cmp::Reverse(site.allocations));
    sites.extend(rest.into_iter().take(SITES_KEPT));
    sites
}
