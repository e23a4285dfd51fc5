//! Fills in each order's tax.

use sqlx::PgPool;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
    sqlx::query("UPDATE orders SET tax_cents = total_cents / 5").execute(&pool).await?; // fault: long-transaction
    Ok(())
}
