//! Fills in each order's tax.

use sqlx::PgPool;

const PAGE_END: &str = "SELECT max(id) FROM (SELECT id FROM orders WHERE id > $1 ORDER BY id LIMIT 500) page";
const FILL: &str = "UPDATE orders SET tax_cents = total_cents / 5 WHERE id > $1 AND id <= $2";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = PgPool::connect(&std::env::var("DATABASE_URL")?).await?;
    let mut last = 0;
    while let Some(end) = sqlx::query_scalar::<_, Option<i32>>(PAGE_END).bind(last).fetch_one(&pool).await? {
        sqlx::query(FILL).bind(last).bind(end).execute(&pool).await?;
        last = end;
    }
    Ok(())
}
