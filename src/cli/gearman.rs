//! `rowgauge gearman`

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use rowgauge_io::db::Db;
use rowgauge_io::db::source::{KeySearch, Source};
use rowgauge_io::error::{OnPath, Result};
use rowgauge_io::files::checksum::fingerprint;
use rowgauge_io::text::units::{self, parse_count, parse_duration};
use rowgauge_io::transfer::Export;
use rowgauge_io::transfer::gearman::Queue;
use rowgauge_io::transfer::parts::Shard;

use super::export::Subject;
use super::progress::Meter;
use super::say;

const EXAMPLES: &str = "\
Examples:
  rowgauge gearman work   --server jobs:4730 --table orders --shards 16 \\
      --db postgres://app@db/shop --out /shared/parts
  rowgauge gearman submit --server jobs:4730 --table orders --shards 16
  rowgauge merge /shared/parts --out orders.csv";

/// Spread an export over many machines through a Gearman job server.
#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub enum Gearman {
    /// Queue one job for each shard, and wait until all are done.
    #[command(after_help = EXAMPLES)]
    Submit(Job),
    /// Take shards from the queue, and export each to a part.
    #[command(after_help = EXAMPLES)]
    Work {
        #[command(flatten)]
        job: Job,
        /// A SQLite path, or a postgres:// or mysql:// URL.
        #[arg(long, value_name = "URL")]
        db: String,
        /// The folder to write parts into.
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Ends after this long without a shard.
        #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
        idle: Duration,
    },
}

/// The submitter and its workers find each other by giving the same source and number of shards.
#[derive(Args)]
pub struct Job {
    /// The job server.
    #[arg(long, value_name = "HOST[:PORT]")]
    server: String,
    #[command(flatten)]
    subject: Subject,
    /// The number of parts.
    #[arg(long, value_name = "N", value_parser = parse_count)]
    shards: u64,
}

impl Job {
    fn connect(&self) -> Result<Queue> {
        Queue::connect(
            &self.server,
            &fingerprint(&(self.subject.selection(), self.subject.spreadsheet, self.shards)),
            self.shards,
        )
    }
}

impl Gearman {
    pub fn run(self) -> Result<()> {
        match self {
            Gearman::Submit(job) => {
                let (mut queue, meter) = (job.connect()?, Meter::new());
                say(&format!(
                    "Queueing {} shards as {}. Workers need the same source, --key and --shards.",
                    job.shards,
                    queue.function()
                ));
                let (mut shards, mut so_far) = (0.0, 0);
                let rows = queue.submit(|rows| {
                    (shards, so_far) = (shards + 1.0, so_far + rows);
                    meter.show(so_far, Some(shards / job.shards as f64));
                })?;
                meter.finish(
                    &format!("Workers exported {} as {} parts", units::exact_rows(rows), job.shards),
                    rows,
                    &[],
                );
                Ok(())
            }
            Gearman::Work { job, db, out, idle } => {
                // A worker that could not do any shard must not use up a shard's retries.
                Source::resolve(&Db::open_read_only(&db)?, &job.subject.selection(), KeySearch::Catalog)?;
                std::fs::create_dir_all(&out).on("create", &out)?;
                let part_of = |shard: Shard| out.join(format!("part-{:05}.csv", shard.index));
                let (mut queue, url) = (job.connect()?, db.parse()?);
                for index in 0..job.shards {
                    let shard = Shard::new(index, job.shards)?;
                    job.subject.export(&db).shard(shard).check_files(&part_of(shard), &url)?;
                }
                queue.work(idle, |shard, run| {
                    let part = part_of(shard);
                    say(&format!("Exporting shard {}/{} to {}.", shard.index, shard.count, part.display()));
                    Ok(run.into_iter().fold(job.subject.export(&db).shard(shard), Export::run).to_file(part)?.rows)
                })
            }
        }
    }
}
