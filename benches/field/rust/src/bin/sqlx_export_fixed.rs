//! Prints the events.

use futures_util::TryStreamExt;
use sqlx::{PgPool, Row};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
    let mut events = sqlx::query("SELECT delivery_key, payload FROM events ORDER BY id").fetch(&pool);
    while let Some(event) = events.try_next().await? {
        println!("{}\t{}", event.get::<&str, _>(0), event.get::<&str, _>(1));
    }
    Ok(())
}
