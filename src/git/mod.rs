//! The repository that the working folder is in. It is only ever read.

mod checkout;
mod ignored;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::secret;

pub use self::checkout::{Checkout, are_equal};
pub use self::ignored::is_dependency_folder;
use crate::results::Commit;

pub struct Repository {
    /// With links resolved.
    pub root: PathBuf,
}

fn git(folder: &Path) -> Command {
    // Each of these would write into the repository, or leave files out of a checkout.
    const SETTINGS: [&str; 4] =
        ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.sparseCheckout=false"];
    let mut git = Command::new("git");
    git.arg("--no-optional-locks").args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    git.current_dir(folder).stdin(Stdio::null());
    git
}

fn output(git: &mut Command) -> Result<Vec<u8>> {
    let done = git.output().map_err(|error| Error::unavailable(format!("cannot run git: {error}")))?;
    if !done.status.success() {
        return Err(Error::unavailable(format!("git: {}", String::from_utf8_lossy(&done.stderr).trim())));
    }
    Ok(done.stdout)
}

fn text(git: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(git)?).trim_end().to_owned())
}

/// The names that a command ends with NULs.
fn paths(git: &mut Command) -> Result<Vec<PathBuf>> {
    let names = output(git.arg("-z"))?;
    Ok(names
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect())
}

impl Repository {
    pub fn here() -> Result<Repository> {
        let root = text(git(Path::new(".")).args(["rev-parse", "--show-toplevel"]))?;
        Ok(Repository { root: Path::new(&root).canonicalize()? })
    }

    fn git(&self) -> Command {
        git(&self.root)
    }

    pub fn commit(&self, name: &str) -> Result<Commit> {
        let found = text(self.git().args([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ]));
        let Ok(id) = found else { refuse!("there is no commit `{name}` here{}", self.how_to_fetch(name)?) };
        let about = text(self.git().args(["log", "-1", "--no-show-signature", "--format=%ct %s", &id, "--"]))?;
        let (seconds, subject) = about.split_once(' ').unwrap_or((&about, ""));
        let time = seconds.parse().ok().and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
        let since = format!("--max-age={seconds}");
        let place_in_second = text(self.git().args(["rev-list", "--count", &since, &id, "--"]))?.parse().unwrap_or(0);
        Ok(Commit {
            id,
            place_in_second,
            time: time.unwrap_or_default(),
            subject: secret::redact(subject),
            has_changes: false,
        })
    }

    /// HEAD, and whether the working tree differs from it.
    pub fn working_commit(&self) -> Result<Commit> {
        let changes = text(self.git().args(["status", "--porcelain", "--untracked-files=no"]))?;
        Ok(Commit { has_changes: !changes.is_empty(), ..self.commit("HEAD")? })
    }

    fn how_to_fetch(&self, name: &str) -> Result<String> {
        let is_shallow = text(self.git().args(["rev-parse", "--is-shallow-repository"]))? == "true";
        let remotes = text(self.git().arg("remote"))?;
        let named = name.split_once('/').filter(|(remote, _)| remotes.lines().any(|known| known == *remote));
        let (remote, branch) = named.unwrap_or((remotes.lines().next().unwrap_or("origin"), name));
        let tracking = format!("{remote}/{branch}");
        if named.is_none()
            && text(self.git().args(["rev-parse", "--verify", "--quiet", "--end-of-options", &tracking])).is_ok()
        {
            return Ok(format!("; there is `{tracking}`"));
        }
        let is_id = name.len() >= 40 && name.chars().all(|c| c.is_ascii_hexdigit());
        let what = match named {
            _ if name.contains(['~', '^']) => format!("--unshallow {remote}"),
            _ if is_id => format!("--depth=1 {remote} {name}"),
            Some(_) => format!("--depth=1 {remote} {}", shell_words::quote(&format!("{branch}:refs/remotes/{name}"))),
            None => format!("--depth=1 {remote} {}", shell_words::quote(&format!("{name}:{name}"))),
        };
        Ok(if is_shallow {
            format!(", and this clone is shallow; get it with: git fetch {what}")
        } else {
            String::new()
        })
    }
}
