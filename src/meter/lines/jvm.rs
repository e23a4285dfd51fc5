//! The JVM needs no hook. Its attach socket gives a thread's stack, and its flight recorder sees collections grow.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::Wanted;
use super::log::{Frame, Record, Stack};

pub const RECORDING: &str = "jvm/large_arrays.jfc";
const EXTENSIONS: [&str; 4] = ["java", "kt", "scala", "groovy"];
const SKIPPED_FOLDERS: [&str; 3] = ["node_modules", "target", "build"];
const MOST_FILES_SEARCHED: usize = 200_000;
/// The methods of `java.util` that move a collection to a larger array.
const GROWING: [&str; 4] = ["grow", "resize", "transfer", "rehash"];

pub fn options(wanted: Wanted) -> String {
    // An array that is larger than a thread's buffer is recorded.
    let buffers = if wanted.memory { " -XX:TLABSize=32k -XX:-ResizeTLAB" } else { "" };
    format!("-XX:+StartAttachListener{buffers}")
}

pub struct Jvms {
    folder: PathBuf,
    wanted: Wanted,
    /// The processes whose recorder has been started, each with its `java` program.
    recording: BTreeMap<u32, PathBuf>,
    /// Each question, and that part of a thread dump.
    stacks: Vec<(u64, String)>,
    /// Source files in the working folder, by name without extension.
    sources: Option<HashMap<String, Vec<PathBuf>>>,
    /// By package and name.
    files: HashMap<(String, String), String>,
}

/// Runs a command as `jcmd` would.
fn run(pid: u32, command: &str) -> Option<String> {
    let (mut socket, mut answer) =
        (UnixStream::connect(format!("/proc/{pid}/root/tmp/.java_pid{pid}")).ok()?, Vec::new());
    socket.set_read_timeout(Some(Duration::from_secs(30))).ok()?;
    socket
        .write_all(format!("1\0jcmd\0{command}\0\0\0").as_bytes())
        .and_then(|()| socket.read_to_end(&mut answer))
        .ok()?;
    Some(String::from_utf8_lossy(&answer).into_owned())
}

fn source_files() -> HashMap<String, Vec<PathBuf>> {
    let (mut folders, mut found, mut searched) = (vec![PathBuf::from(".")], HashMap::<_, Vec<_>>::new(), 0);
    while let Some(folder) = folders.pop().filter(|_| searched < MOST_FILES_SEARCHED) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (name, is_folder) =
                (entry.file_name().to_string_lossy().into_owned(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            searched += 1;
            match name.rsplit_once('.') {
                Some((stem, extension)) if !is_folder && EXTENSIONS.contains(&extension) => {
                    found.entry(stem.to_owned()).or_default().push(entry.path());
                }
                _ if is_folder && !name.starts_with('.') && !SKIPPED_FOLDERS.contains(&&*name) => {
                    folders.push(entry.path())
                }
                _ => {}
            }
        }
    }
    found
}

fn package_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("package ")).unwrap_or_default().trim_matches([' ', ';']).to_owned()
}

impl Jvms {
    pub fn new(folder: &Path, wanted: Wanted) -> Jvms {
        let (recording, stacks, sources, files) = Default::default();
        Jvms { folder: folder.to_owned(), wanted, recording, stacks, sources, files }
    }

    /// Takes the stack of a thread that waits in a call. None if the process is no JVM.
    pub fn ask(&mut self, question: u64, pid: u32, thread: Option<u32>) -> Option<()> {
        let dump = run(pid, "Thread.print")?;
        let ids: Vec<_> = thread.iter().flat_map(|id| [format!(" nid={id:#x} "), format!(" nid={id} ")]).collect();
        let lines = dump.lines().skip_while(|line| !ids.iter().any(|id| line.contains(id)));
        let stack = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        // The recorder takes a second to start, and a driver that is still connecting may not wait so long.
        if self.wanted.memory && !self.recording.contains_key(&pid) && !stack.contains("Driver.connect(") {
            self.recording.insert(pid, fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default());
            let (settings, file) = (self.folder.join(RECORDING), self.folder.join(format!("{pid}.jfr")));
            run(
                pid,
                &format!(
                    "JFR.start settings=\"{}\" filename=\"{}\" dumponexit=true",
                    settings.display(),
                    file.display()
                ),
            );
        }
        self.stacks.push((question, stack));
        Some(())
    }

    /// What a hook would have logged.
    pub fn logs(&mut self) -> Vec<Vec<Record>> {
        let stacks = std::mem::take(&mut self.stacks).into_iter();
        let answers = stacks
            .map(|(answer, stack)| Record::Answer { answer, frames: self.frames(&stack), in_sender: true })
            .collect();
        let recorded = std::mem::take(&mut self.recording).into_iter();
        recorded.map(|(pid, java)| self.containers(pid, &java)).chain([answers]).collect()
    }

    /// A class is the user's if exactly one source file in the working folder has its name and package.
    fn frame(&mut self, method: &str, file: Option<&str>, line: &str) -> Option<Frame> {
        let (class, function) = method.rsplit_once('.')?;
        let (package, class) = class.rsplit_once('.').unwrap_or(("", class));
        let stem = file.and_then(|file| file.split('.').next()).or(class.split('$').next())?;
        let sources = self.sources.get_or_insert_with(source_files);
        let file = self.files.entry((package.to_owned(), stem.to_owned())).or_insert_with(|| {
            let named = sources.get(stem).or_else(|| sources.get(stem.strip_suffix("Kt")?));
            match &named.into_iter().flatten().filter(|file| package_of(file) == package).collect::<Vec<_>>()[..] {
                [only] => only.display().to_string(),
                _ => format!("/{}/{stem}.class", package.replace('.', "/")),
            }
        });
        Some(Frame(file.clone(), line.parse().unwrap_or(0), function.to_owned()))
    }

    /// Reads lines such as `at shop.Job.run(Job.java:12)`.
    fn frames(&mut self, stack: &str) -> Stack {
        let frame = |line: &str| {
            let (method, place) = line.trim().strip_prefix("at ")?.strip_suffix(')')?.split_once('(')?;
            let (file, line) = place.rsplit('/').next()?.split_once(':').unzip();
            self.frame(method, file, line.unwrap_or_default())
        };
        stack.lines().filter_map(frame).collect()
    }

    /// The lines under which a collection grew, and the size of its largest array.
    fn containers(&mut self, pid: u32, java: &Path) -> Vec<Record> {
        let mut print = Command::new(java.with_file_name("jfr"));
        match print.args(["print", "--stack-depth", "64"]).arg(self.folder.join(format!("{pid}.jfr"))).output() {
            Ok(printed) if printed.status.success() => self.grown(&String::from_utf8_lossy(&printed.stdout)),
            _ => vec![Record::Problem {
                problem: "the lines that hold memory need a JDK's flight recorder and its `jfr` program".into(),
            }],
        }
    }

    /// Reads events with lines such as `allocationSize = 64.0 kB` and `shop.Job.run(String) line: 12`.
    fn grown(&mut self, printed: &str) -> Vec<Record> {
        let mut largest = BTreeMap::<Stack, f64>::new();
        for event in printed.split("jdk.ObjectAllocationOutsideTLAB {") {
            let size = event.lines().find_map(|line| line.trim().strip_prefix("allocationSize = ")?.split_once(' '));
            let bytes = size.and_then(|(number, unit)| {
                Some(
                    number.replace(',', ".").parse::<f64>().ok()?
                        * 1024f64.powi("bkMG".find(unit.chars().next()?)? as i32),
                )
            });
            let calls: Vec<_> = event
                .lines()
                .filter_map(|line| Some((line.trim().split_once('(')?.0, line.rsplit_once("line: ")?.1.trim())))
                .collect();
            let grows = |(method, _): &(&str, &str)| {
                method.starts_with("java.util.") && GROWING.iter().any(|name| method.ends_with(name))
                    || method.ends_with("ensureCapacityInternal")
            };
            if let Some(bytes) = bytes.filter(|_| calls.iter().take(4).any(grows)) {
                let stack = calls.iter().filter_map(|(method, line)| self.frame(method, None, line)).collect();
                largest.entry(stack).and_modify(|most| *most = most.max(bytes)).or_insert(bytes);
            }
        }
        let record = |((stack, bytes), container)| Record::Container {
            container,
            variable: None,
            bytes,
            bare: true,
            added: vec![(stack, 1.0)],
        };
        largest.into_iter().zip(0..).map(record).collect()
    }
}
