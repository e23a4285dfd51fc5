//! `check --against`: readies the base's side, and judges the working tree by it.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use rowgauge_io::error::{Error, OnPath, Result, refuse};

use super::session::Session;
use crate::analysis::against::{self, Pair};
use crate::analysis::deny::{self, Denied};
use crate::analysis::gate::{self, check};
use crate::command::UserCommand;
use crate::config::Config;
use crate::dataset::data::Data;
use crate::git::Checkout;
use crate::job::{Code, Strategy};
use crate::meter::log::last_lines;
use crate::meter::watch::{self, Ending, Limits};
use crate::results::{Check, Results, Status, StrategyResult};
use crate::trial::{Base, Built, installed_packages};

const LONGEST_BUILD: Duration = Duration::from_secs(3600);

/// Checks the commit out, and builds both sides.
pub fn check_out(config: &Config) -> Result<Option<(Checkout, Built)>> {
    let Some(name) = &config.against else { return Ok(None) };
    let checkout = Checkout::new(name, config.report.as_deref())?;
    let Some(build) = config.build.as_deref().map(|text| UserCommand::parse(text, true)).transpose()? else {
        return checkout.link_environments().map(|_| Some((checkout, Built::No)));
    };
    let run = |side: &str, folder: Option<&Path>| {
        let log = checkout.scratch_file("build.log");
        let (mut command, file) = (build.plain().in_folder(folder).command(), File::create(&log)?);
        command.stdout(file.try_clone()?).stderr(file);
        match watch::run(&mut command, Limits { time: LONGEST_BUILD, memory: u64::MAX }, true)?.ending {
            Ending::Exited(status) if status.success() => Ok(installed_packages(&checkout)),
            _ => Err(Error::unavailable(format!("--build `{}` failed in {side}\n{}", build.shown, last_lines(&log)))),
        }
    };
    // The working tree comes last, so that anything that the two share is left as it wants it.
    let (for_base, for_working_tree) = (run("the base", Some(&checkout.folder))?, run("the working tree", None)?);
    let is_apart = checkout.link_environments()? || for_base == for_working_tree;
    Ok(Some((checkout, if is_apart { Built::Apart } else { Built::IntoOneEnvironment })))
}

/// Adds the base's form of each strategy. `data_of` opens the data that some options name.
pub fn base(
    (checkout, built): (Checkout, Built),
    config: &Config,
    data: &Data,
    strategies: &mut Vec<Strategy>,
    data_of: impl Fn(&Config) -> Result<Data>,
) -> Result<Base> {
    let program = |strategy: &Strategy| match &strategy.code {
        Code::Command(command) => Ok(command.program().to_owned()),
        _ => refuse!("--against runs commands, and `{}` is the same code on both sides; see --baseline", strategy.name),
    };
    let programs = strategies.iter().map(program).collect::<Result<Vec<_>>>()?;
    let of_base = |own: &Strategy| Strategy { name: format!("{} (base)", own.name), is_of_base: true, ..own.clone() };
    strategies.extend(strategies.iter().map(of_base).collect::<Vec<_>>());

    let is_its_own = |file: &Path| {
        let is_tracked = file.strip_prefix(&checkout.root).is_ok_and(|file| checkout.files.contains(file));
        is_tracked || config.build.is_some()
    };
    let own_version =
        |file: &Path| Some(checkout.other_version(file).filter(|file| is_its_own(file))?.display().to_string());
    let source = data.grown_from().and_then(|source| source.file());
    let own = match (source.and_then(own_version), config.dataset.as_deref().map(Path::new).and_then(own_version)) {
        (grow @ Some(_), _) => Some(Config { grow, table: data.counted_table(), ..config.clone() }),
        (_, dataset @ Some(_)) => Some(Config { dataset, ..config.clone() }),
        _ => data.is_set_up().then(|| config.clone()),
    };
    let own = own.map(|config| data_of(&config).map_err(|error| error.at("the base"))).transpose()?;
    // The base's settings name the file in its own checkout, and the fence can only cover one that is there.
    if let Some(file) = source.and_then(|source| checkout.counterpart(source)).filter(|file| !file.exists()) {
        file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&file)).on("create", &file)?;
    }
    Ok(Base::new(checkout, own, built, &programs.iter().map(String::as_str).collect::<Vec<_>>()))
}

impl Session {
    /// All the checks of one strategy that concern the base. None if there is no base.
    pub(super) fn checks_against_base(&self, results: &Results, now: &StrategyResult) -> Option<Vec<Check>> {
        let (side, asked) = (self.sweep.runner.base.as_ref()?, &self.config);
        let base = results.base.as_ref()?.strategy(&now.name)?;
        let mut checks = vec![against::outcome(base, now)];
        let undecided = |reason: String| check(&now.name, "base", Status::Undecided, reason);
        if let Some(pair) = Pair::of(base, now) {
            checks.extend(pair.checks(&asked.tolerance, &asked.accept, results.options.on_server));
            let has_own_schema = side.data.is_some() || asked.migrate.is_some();
            checks
                .extend(side.why_code_is_shared(has_own_schema).or_else(|| side.why_schema_is_shared()).map(undecided));
        } else if now.last_ok().is_some() && side.may_lack_job() {
            checks.extend(deny::checks(now, if asked.deny.is_empty() { &[Denied(None)] } else { &[] }, &asked.accept));
        } else if now.last_ok().is_some() {
            let why = gate::outcome(base).message;
            checks.push(undecided(format!(
                "the job runs no changed file, and yet in the base it {why}\nIf it must be built, add --build"
            )));
        }
        Some(checks)
    }
}
