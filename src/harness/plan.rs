//! Turns options into a sweep, refusing up front whatever could not work.

use std::time::Duration;

use indicatif::ProgressBar;
use rowgauge_io::cache::{Cache, RedisCache};
use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::db::source::{Selection, Source};
use rowgauge_io::db::{Access, DEFAULT_TIMEOUT, Db, DbUrl};
use rowgauge_io::error::{Result, refuse, unknown};
use rowgauge_io::strategy::DEFAULT_CHUNK;
use rowgauge_io::strategy::workers::MAX_WORKERS;
use rowgauge_io::text::secret;

use super::options::{DataOptions, StrategyOptions, What};
use crate::dataset::Dataset;
use crate::job::command::UserCommand;
use crate::job::workload::{Data, Workload};
use crate::job::{Code, Entry, Job, Need, RowCost, Strategy};
use crate::meter::watch::Limits;
use crate::meter::{heap, machine};
use crate::results::Destination;
use crate::sweep::{Schedule, Sweep};
use crate::trial::Runner;

const MAX_REPEATS: u64 = 1000;
const MAX_ENTRIES: usize = 100;

/// Also returns the database's name and version.
pub fn sweep(job: Job, what: &What, functions: &[Strategy], progress: ProgressBar) -> Result<(Sweep, String)> {
    let (trials, asked) = (&what.trials, &what.strategies);
    let timeout = trials.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let workload = workload(job, &what.data, asked, timeout)?;
    let entries = entries(job, asked, functions, &workload)?;
    let latency = trials.latency.unwrap_or_default();
    let any = |test: fn(&Strategy) -> bool| entries.iter().any(|entry| test(&entry.strategy));
    let runs_commands = any(Strategy::is_command);
    let redis = asked.redis.clone().filter(|_| any(|strategy| strategy.needs(Need::Redis)));
    match () {
        () if workload.is_own() && job != Job::Export => {
            refuse!("`{job}` writes, and your own data is only ever read; see `rowgauge init` for a look-alike")
        }
        () if workload.is_own() && trials.churn => {
            refuse!("--churn writes, and your own data is only ever read; see `rowgauge init` for a look-alike")
        }
        () if workload.is_own() && (runs_commands || asked.verify.is_some()) => {
            refuse!(
                "a command is never handed your own database; `rowgauge init --db URL --table T` makes a look-alike to run it on"
            )
        }
        () if trials.churn && (job != Job::Export || asked.verify.is_some()) => {
            refuse!("--churn applies to exports, where the right result of untouched rows is known")
        }
        () if asked.verify.is_some() && !any(|strategy| !strategy.is_built_in()) => {
            refuse!("--verify judges your own code; add a --command")
        }
        () if !latency.is_zero() && !workload.engine().is_server() && redis.is_none() => {
            refuse!("--latency delays round trips, and SQLite has none; name a server with --db")
        }
        () if trials.repeats > Some(MAX_REPEATS) => refuse!("--repeats is at most {MAX_REPEATS}"),
        () if any(|strategy| !strategy.is_command()) && !heap::is_installed() => refuse!(
            "the heap cannot be measured without rowgauge's allocator; add to this program: \
             #[global_allocator] static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;"
        ),
        () => {}
    }
    if let Some(url) = &redis {
        url::Url::parse(url).ok().and_then(|url| url.password().map(secret::remember));
        // A cluster refuses to read two keys of different slots at once.
        RedisCache::connect(url, "rowgauge", "", Duration::from_secs(1))?.get_many(&[b"a", b"b"])?;
    }
    let folder = ScratchFolder::new()?;
    let version = match (&workload.data, &workload.server) {
        (Data::Own { url, .. }, _) => Db::read_within(url, Some(timeout))?,
        (_, Some(server)) => Db::connect(&DbUrl::Server(Box::new(server.clone())), Access::ReadOnly)?,
        (_, None) => Db::connect(&DbUrl::Sqlite(folder.join("empty.sqlite")), Access::Create)?,
    }
    .version()?;
    let asks_more = !asked.workers.is_empty() || asked.chunk.len() > 1 || trials.row_cost.is_some() || trials.churn;
    let quick =
        job == Job::Export && !asks_more && !workload.engine().is_server() && !any(|strategy| !strategy.is_built_in());
    let schedule = Schedule {
        repeats: trials.repeats,
        churn: trials.churn,
        max_time: trials.max_time.unwrap_or(Duration::from_secs(if quick { 20 } else { 120 })),
    };
    let limits = Limits { time: timeout, memory: trials.memory_limit.unwrap_or(machine::memory() / 2) };
    let runner =
        Runner { workload, limits, latency, row_cost: RowCost(trials.row_cost.unwrap_or_default()), redis, folder };
    Ok((Sweep::new(runner, entries, schedule, progress), version))
}

fn workload(job: Job, options: &DataOptions, asked: &StrategyOptions, timeout: Duration) -> Result<Workload> {
    let url: Option<DbUrl> = options.db.as_deref().map(str::parse).transpose()?;
    let selection = options.table.as_ref().map(Selection::table).or(options.query.as_ref().map(Selection::query));
    let data = match (&options.dataset, &options.setup, &url, &selection) {
        (None, None, Some(url), Some(selection)) => {
            let keyed = options.key.iter().fold(selection.clone(), Selection::key);
            Data::Own {
                source: Box::new(Source::open(&Db::read_within(url, Some(timeout))?, &keyed)?),
                timeout,
                url: url.clone(),
            }
        }
        (None, None, Some(url @ DbUrl::Sqlite(path)), None) if path.exists() => {
            Db::read_within(url, Some(timeout))?;
            refuse!("name what to measure in {url} with --table or --query")
        }
        (_, Some(setup), ..) => Data::Setup(UserCommand::parse(setup, asked.reads_env)?),
        (dataset, ..) => Data::Dataset(Dataset::load(dataset.as_deref().unwrap_or(job.default_dataset()))?),
    };
    let server = url.as_ref().and_then(DbUrl::server).cloned();
    let setup_timeout = 10 * timeout.max(Duration::from_secs(1));
    Ok(Workload { job, data, server, selection, key: options.key.clone(), verify: asked.verify.clone(), setup_timeout })
}

fn built_ins(job: Job, asked: &StrategyOptions, has_own: bool, workload: &Workload) -> Result<Vec<Strategy>> {
    let mut all = job.strategies();
    if asked.strategy.is_empty() {
        all.retain(|strategy| {
            !has_own
                && strategy.missing_on(workload.engine()).is_none()
                && (!strategy.needs(Need::Workers) || !asked.workers.is_empty())
        });
        return Ok(all);
    }
    let find = |name: &String| {
        let wanted = name.trim().to_lowercase().replace('_', "-");
        let Some(strategy) = all.iter().find(|strategy| strategy.name == wanted) else {
            return Err(unknown(&format!("{job} strategy"), name, all.iter().map(|strategy| &strategy.name)));
        };
        let unfit = if let Data::Own { source, .. } = &workload.data { strategy.unfit_for(source) } else { None };
        match strategy.missing_on(workload.engine()).or(unfit) {
            Some(reason) => refuse!("{} cannot run here: {reason}", strategy.name),
            None => Ok(strategy.clone()),
        }
    };
    asked.strategy.iter().map(find).collect()
}

fn command(job: Job, text: &str, asked: &StrategyOptions) -> Result<Strategy> {
    let (name, command) = UserCommand::parse_named(text, asked.reads_env)?;
    let writes_file = job == Job::Export && (command.mentions("out") || asked.verify.is_none());
    let needs: &[Need] = match (command.mentions("chunk"), command.mentions("shard")) {
        (true, true) => &[Need::Chunk, Need::Workers],
        (true, false) => &[Need::Chunk],
        (false, true) => &[Need::Workers],
        (false, false) => &[],
    };
    let destination = if writes_file { Destination::File } else { Destination::Table };
    Ok(Strategy { name, does: command.shown.clone(), choose: "", code: Code::Command(command), destination, needs })
}

fn entries(job: Job, asked: &StrategyOptions, functions: &[Strategy], workload: &Workload) -> Result<Vec<Entry>> {
    let destination = if job == Job::Export && asked.verify.is_none() { Destination::File } else { Destination::Table };
    let mut strategies: Vec<_> =
        functions.iter().map(|function| Strategy { destination, ..function.clone() }).collect();
    for text in &asked.command {
        strategies.push(command(job, text, asked)?);
    }
    strategies.extend(built_ins(job, asked, !strategies.is_empty(), workload)?);

    if asked.workers.iter().any(|&workers| workers > MAX_WORKERS) {
        refuse!("--workers is at most {MAX_WORKERS}");
    }
    if !asked.workers.is_empty() && !strategies.iter().any(|strategy| strategy.needs(Need::Workers)) {
        refuse!(
            "--workers needs a strategy that splits the job: a built-in one of export or update, or a command with {{shard}} and {{shards}}"
        );
    }
    let or_default = |given: &[u64], default| if given.is_empty() { vec![default] } else { given.to_vec() };
    let (chunks, workers) =
        (or_default(&asked.chunk, DEFAULT_CHUNK), or_default(&asked.workers, machine::cores().clamp(2, 4) as u64));
    let mut entries = Vec::new();
    for strategy in strategies {
        let chunks = if strategy.needs(Need::Chunk) { &chunks[..] } else { &chunks[..1] };
        let workers = if strategy.needs(Need::Workers) { &workers[..] } else { &[1] };
        let caches: &[bool] =
            if strategy.needs(Need::Redis) && asked.redis.is_some() { &[false, true] } else { &[false] };
        for (&chunk, &count, &warm) in chunks
            .iter()
            .flat_map(|chunk| workers.iter().flat_map(move |count| caches.iter().map(move |warm| (chunk, count, warm))))
        {
            let suffixes = [
                (chunks.len() > 1).then(|| format!(":{chunk}")),
                (workers.len() > 1).then(|| format!(":{count}w")),
                warm.then(|| ":warm".into()),
            ];
            let name = suffixes.into_iter().flatten().fold(strategy.name.clone(), |name, suffix| name + &suffix);
            if entries.iter().any(|entry: &Entry| entry.name == name) {
                refuse!("two strategies are named `{name}`; give a command its own name as NAME=CMD");
            }
            if entries.len() == MAX_ENTRIES {
                refuse!("that makes more than {MAX_ENTRIES} strategies; compare fewer at a time");
            }
            entries.push(Entry { name, strategy: strategy.clone(), chunk, workers: count, warm, sizes: None });
        }
    }
    Ok(entries)
}
