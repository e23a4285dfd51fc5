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

use super::against;
use crate::command::UserCommand;
use crate::config::Config;
use crate::dataset::Dataset;
use crate::dataset::data::{Data, Origin, OwnRows};
use crate::dataset::grow::{self, Grown};
use crate::job::{Code, JobName, Need, RowCost, Strategy};
use crate::meter::watch::Limits;
use crate::meter::{heap, machine};
use crate::results::{Destination, StatementLimits};
use crate::sweep::{Schedule, Sweep};
use crate::trial::fence::{Fence, SourceAddresses};
use crate::trial::{Clauses, Fencing, Runner};

const MAX_REPEATS: u64 = 1000;
const MAX_STRATEGIES: usize = 100;
/// A backfill runs beside an application, whose requests must not hang.
const BACKFILL_WAIT: Duration = Duration::from_secs(1);
/// What a limit on waits chooses from, unless sizes are named.
const CHUNKS_FOR_A_WAIT: [u64; 2] = [1000, 10_000];

/// Also returns the database's name and version, and its limits.
pub fn sweep(
    config: &Config,
    functions: &[Strategy],
    progress: ProgressBar,
) -> Result<(Sweep, String, StatementLimits)> {
    let (job, timeout) = (config.job(), config.timeout.unwrap_or(DEFAULT_TIMEOUT));
    let checkout = against::check_out(config)?;
    let data_of = |config: &Config| data(job, config, timeout);
    let data = data_of(config)?;
    let mut strategies = strategies(job, config, functions, &data)?;
    let is_single_job = job.job().is_users_own() && strategies.len() == 1;
    let has_reference = job.job().is_users_own() && strategies.len() > 1 && checkout.is_none();
    let base = checkout.map(|checkout| against::base(checkout, config, &data, &mut strategies, data_of)).transpose()?;
    let any = |test: fn(&Strategy) -> bool| strategies.iter().any(test);
    let redis = config.redis.clone().filter(|_| any(|strategy| strategy.needs(Need::Redis)));
    let (latency, only_reads) = (config.latency.unwrap_or_default(), job.job().only_reads());
    let has_own_code = any(|strategy| !strategy.is_built_in());
    if data.own().is_some() {
        if job.job().is_users_own() {
            refuse!(
                "your job may write, and your own data is only ever read; name that database with --grow, to run on copies"
            );
        }
        if !only_reads || config.churn {
            let writer = if only_reads { "--churn".to_owned() } else { format!("`{job}`") };
            refuse!("{writer} writes, and your own data is only ever read; name it with --grow to run on copies");
        }
        if any(Strategy::is_command) || config.verify.is_some() || config.migrate.is_some() {
            refuse!(
                "a command is never handed your own database; name it with --grow to run on copies, or see `rowgauge init` for a look-alike"
            );
        }
    }
    if config.churn && job == JobName::Import {
        refuse!("--churn writes to rows that are there, and an import starts with none");
    }
    if config.verify.is_some() && !has_own_code {
        refuse!("--verify judges your own code; add a --command");
    }
    if !latency.is_zero() && !data.engine().is_server() && redis.is_none() {
        refuse!("--latency delays round trips, and SQLite has none; name a server with --db");
    }
    if config.repeats > Some(MAX_REPEATS) {
        refuse!("--repeats is at most {MAX_REPEATS}");
    }
    if any(|strategy| !strategy.is_command()) && !heap::is_installed() {
        refuse!(
            "the heap cannot be measured without rowgauge's allocator; add to this program: \
             #[global_allocator] static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;"
        );
    }
    if let Some(url) = &redis {
        url::Url::parse(url).ok().and_then(|url| url.password().map(secret::remember));
        // A cluster refuses to read two keys of different slots at once.
        RedisCache::connect(url, "rowgauge", "", Duration::from_secs(1))?.get_many(&[b"a", b"b"])?;
    }
    let parse = |text| UserCommand::parse(text, needs_no_placeholder(job, config));
    let migrate = config.migrate.as_deref().map(parse).transpose().map_err(|error| error.at("--migrate"))?;
    let has_own_settings = strategies.iter().any(|strategy| Runner::has_own_settings(job, &data, strategy));
    let mut fencing = fencing(config, &data, has_own_settings || migrate.is_some() && config.grow.is_some())?;
    if let Some((source, base)) = fencing.as_mut().and_then(|all| all.source.as_mut()).zip(base.as_ref()) {
        source.files.extend(source.files.first().and_then(|file| base.checkout.counterpart(file)));
    }
    if let Origin::Grown(grown) = &data.origin {
        progress.suspend(|| eprintln!("{}", grown.guesses()));
    }
    let folder = ScratchFolder::new()?;
    let db = match (data.own(), &data.server) {
        (Some(own), _) => own.connect()?,
        (_, Some(server)) => Db::connect(&DbUrl::Server(Box::new(server.clone())), Access::ReadOnly)?,
        (_, None) => Db::connect(&DbUrl::Sqlite(folder.join("empty.sqlite")), Access::Create)?,
    };
    let (version, (parameters, bytes)) = (db.version()?, db.engine().statement_limits(&db)?);
    let asks_more = !config.workers.is_empty() || config.chunk.len() > 1 || config.row_cost.is_some() || config.churn;
    let quick = only_reads && !asks_more && !data.engine().is_server() && !has_own_code;
    let is_gated = config.has_gate_options() || config.budget.is_some();
    let efforts = [(is_single_job && base.is_some(), 70), (is_single_job, 50), (is_gated, 300), (quick, 20)];
    let effort = efforts.into_iter().find(|&(applies, _)| applies).map_or(120, |(_, seconds)| seconds);
    let schedule = Schedule {
        // Repeats serve to rank strategies. A single job's range comes from its sizes.
        repeats: config.repeats.or(is_single_job.then_some(1)),
        churn: config.churn,
        effort: Duration::from_secs(effort),
        max_time: config.max_time,
        usual_timeout: config.timeout.is_none().then_some(timeout),
    };
    let limits = Limits { time: timeout, memory: config.memory_limit.unwrap_or(machine::memory() / 2) };
    let runner = Runner {
        job,
        data,
        migrate,
        base,
        verify: config.verify.clone(),
        clauses: (!config.set.is_empty()).then(|| Clauses {
            set: config.set.clone(),
            condition: config.r#where.clone(),
            guards_other_tables: has_own_code,
        }),
        unsteady_columns: Default::default(),
        max_wait: config.max_wait.or((!config.set.is_empty()).then_some(BACKFILL_WAIT)),
        limits,
        budget: config.budget,
        latency,
        row_cost: RowCost(config.row_cost.unwrap_or_default()),
        redis,
        fencing,
        has_reference,
        has_written: Default::default(),
        time_in_trials: Default::default(),
        folder,
    };
    Ok((Sweep::new(runner, strategies, schedule, progress), version, StatementLimits { parameters, bytes }))
}

fn fencing(config: &Config, data: &Data, is_needed: bool) -> Result<Option<Fencing>> {
    if !is_needed && !config.reach.is_empty() {
        refuse!("--reach opens a route through the fence, which holds only a custom job, or a command under --grow");
    }
    if !is_needed || config.unfenced {
        return Ok(None);
    }
    Fence::check()?;
    let source = data.grown_from().map(SourceAddresses::find).transpose()?;
    for (source, reach) in source.iter().flat_map(|source| config.reach.iter().map(move |reach| (source, reach))) {
        source.check(reach)?;
    }
    Ok(Some(Fencing { source, reach: config.reach.clone() }))
}

fn data(job: JobName, config: &Config, timeout: Duration) -> Result<Data> {
    let url: Option<DbUrl> = config.db.as_deref().map(str::parse).transpose()?;
    let selection = config.table.as_ref().map(Selection::table).or(config.query.as_ref().map(Selection::query));
    if let Some(source) = &config.grow {
        let Config { table, keep, multiply, reference, .. } = config.clone();
        let options = grow::Options { table, keep, multiply, references: reference };
        let (source, selection) = (grow::parse_url(source)?, config.query.as_ref().map(Selection::query));
        let server = grow::scratch_server(&source, url.as_ref())?;
        let grown = Grown::open(source, &options, timeout)?;
        let confirmed = config.forecast.filter(|_| config.confirm);
        config.rows.iter().chain(&confirmed).max().map_or(Ok(()), |&rows| grown.require_room(rows))?;
        return Ok(Data { origin: Origin::Grown(Box::new(grown)), server, selection, key: config.key.clone() });
    }
    let origin = match (&config.dataset, &config.setup, &url, &selection) {
        (None, None, Some(url), Some(selection)) => {
            let keyed = config.key.iter().fold(selection.clone(), Selection::key);
            Origin::Own(OwnRows {
                source: Box::new(Source::open(&Db::read_within(url, Some(timeout))?, &keyed)?),
                timeout,
                url: url.clone(),
            })
        }
        (None, None, Some(url @ DbUrl::Sqlite(path)), None) if path.exists() => {
            Db::read_within(url, Some(timeout))?;
            refuse!("name what to measure in {url} with --table or --query")
        }
        (_, Some(setup), ..) => {
            Origin::Setup(UserCommand::parse(setup, config.reads_env)?, 10 * timeout.max(Duration::from_secs(1)))
        }
        (dataset, ..) => Origin::Spec(Dataset::load(dataset.as_deref().unwrap_or(job.job().default_dataset()))?),
    };
    let server = url.as_ref().and_then(DbUrl::server).cloned();
    Ok(Data { origin, server, selection, key: config.key.clone() })
}

fn built_ins(job: JobName, config: &Config, has_own: bool, data: &Data) -> Result<Vec<Strategy>> {
    let mut all = job.job().strategies();
    if config.strategy.is_empty() {
        all.retain(|strategy| {
            (!has_own || !config.set.is_empty())
                && strategy.missing_on(data.engine()).is_none()
                && (!strategy.needs(Need::Workers) || !config.workers.is_empty())
        });
        return Ok(all);
    }
    let find = |name: &String| {
        let wanted = name.trim().to_lowercase().replace('_', "-");
        let Some(strategy) = all.iter().find(|strategy| strategy.name == wanted) else {
            return Err(unknown(&format!("{job} strategy"), name, all.iter().map(|strategy| &strategy.name)));
        };
        let unfit = data.own().and_then(|own| strategy.unfit_for(&own.source));
        match strategy.missing_on(data.engine()).or(unfit) {
            Some(reason) => refuse!("{} cannot run here: {reason}", strategy.name),
            None => Ok(strategy.clone()),
        }
    };
    config.strategy.iter().map(find).collect()
}

/// Whether a command finds the copy without `{db}`. In the fence, its own settings lead there.
fn needs_no_placeholder(job: JobName, config: &Config) -> bool {
    config.reads_env || !config.unfenced && (job.job().is_users_own() || config.grow.is_some())
}

fn command(job: JobName, text: &str, config: &Config) -> Result<Strategy> {
    let (name, command) = UserCommand::parse_named(text, needs_no_placeholder(job, config))?;
    let writes_file =
        job.job().is_users_own() || job.job().only_reads() && (command.mentions("out") || config.verify.is_none());
    let needs: &[Need] = match (command.mentions("chunk"), command.mentions("shard")) {
        (true, true) => &[Need::Chunk, Need::Workers],
        (true, false) => &[Need::Chunk],
        (false, true) => &[Need::Workers],
        (false, false) => &[],
    };
    let destination = if writes_file { Destination::File } else { Destination::Table };
    Ok(Strategy { destination, needs, ..Strategy::new(&name, &command.shown.clone(), Code::Command(command)) })
}

fn strategies(job: JobName, config: &Config, functions: &[Strategy], data: &Data) -> Result<Vec<Strategy>> {
    let destination = if job.job().is_users_own() || job.job().only_reads() && config.verify.is_none() {
        Destination::File
    } else {
        Destination::Table
    };
    let mut strategies: Vec<_> =
        functions.iter().map(|function| Strategy { destination, ..function.clone() }).collect();
    for text in &config.command {
        strategies.push(command(job, text, config)?);
    }
    strategies.extend(built_ins(job, config, !strategies.is_empty(), data)?);
    if strategies.is_empty() {
        refuse!("`{job}` runs your own code; give its command after --, or with --command");
    }

    if config.workers.iter().any(|&workers| workers > MAX_WORKERS) {
        refuse!("--workers is at most {MAX_WORKERS}");
    }
    if !config.workers.is_empty() && !strategies.iter().any(|strategy| strategy.needs(Need::Workers)) {
        refuse!(
            "--workers needs a strategy that splits the job: a built-in one of export or update, or a command with {{shard}} and {{shards}}"
        );
    }
    let or_default = |given: &[u64], default: &[u64]| if given.is_empty() { default } else { given }.to_vec();
    let chunks =
        or_default(&config.chunk, if config.max_wait.is_some() { &CHUNKS_FOR_A_WAIT } else { &[DEFAULT_CHUNK] });
    let workers = or_default(&config.workers, &[machine::cores().clamp(2, 4) as u64]);
    let mut all = Vec::new();
    for strategy in strategies {
        let chunks = if strategy.needs(Need::Chunk) { &chunks[..] } else { &chunks[..1] };
        let workers = if strategy.needs(Need::Workers) { &workers[..] } else { &[1] };
        let caches: &[bool] =
            if strategy.needs(Need::Redis) && config.redis.is_some() { &[false, true] } else { &[false] };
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
            if all.iter().any(|other: &Strategy| other.name == name) {
                refuse!("two strategies are named `{name}`; give a command its own name as NAME=CMD");
            }
            if all.len() == MAX_STRATEGIES {
                refuse!("that makes more than {MAX_STRATEGIES} strategies; compare fewer at a time");
            }
            all.push(Strategy { name, chunk, workers: count, warm, ..strategy.clone() });
        }
    }
    Ok(all)
}
