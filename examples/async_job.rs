//! An async job with tokio-postgres. It asks for each task by itself, and so gets a `query-per-row` finding.
//!
//!     cargo run --example async_job postgres://localhost/postgres

use rowgauge::{Format, Harness, Job};
use tokio_postgres::{Error, NoTls};

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

async fn count_untagged(url: &str) -> Result<u64, Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    let page = client.prepare("SELECT id, task_id FROM subscriptions WHERE id > $1 ORDER BY id LIMIT 200").await?;
    let task = client.prepare("SELECT tags IS NULL FROM tasks WHERE id = $1").await?;
    let (mut last, mut untagged) = (0i64, 0);
    loop {
        let subscriptions = client.query(&page, &[&last]).await?;
        if subscriptions.is_empty() {
            return Ok(untagged);
        }
        for subscription in subscriptions {
            last = subscription.get("id");
            let found = client.query_opt(&task, &[&subscription.get::<_, Option<i64>>("task_id")]).await?;
            untagged += u64::from(found.is_some_and(|row| row.get(0)));
        }
    }
}

fn main() -> rowgauge::Result<()> {
    let results = Harness::new()
        .job(Job::Custom)
        .db(std::env::args().nth(1).unwrap_or("postgres://localhost/postgres".into()))
        .dataset("subscriptions")
        // Each trial is a process of its own, so the runtime is made inside the function.
        .function("count-untagged", |task| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            println!("{} untagged", runtime.block_on(count_untagged(&task.db()))?);
            Ok(())
        })
        .rows([500, 1000, 2000, 4000])
        .repeats(1)
        .compare()?;
    print!("{}", results.render(Format::Terminal, None)?);
    Ok(())
}
