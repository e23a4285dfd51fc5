//! Prints the events.

use sqlx::{PgPool, Row};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
    let query = sqlx::query("SELECT delivery_key, payload FROM events ORDER BY id");
    let events = query.fetch_all(&pool).await?; // fault: whole-result
    for event in events {
        println!("{}\t{}", event.get::<&str, _>(0), event.get::<&str, _>(1));
    }
    Ok(())
}
