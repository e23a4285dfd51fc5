// Prints whom to contact about each order.
const { Pool } = require('pg');

const pool = new Pool({ connectionString: process.env.DATABASE_URL, max: 4 });
const PAGE = `SELECT orders.id, reference, email FROM orders JOIN customers ON customers.id = customer_id
              WHERE orders.id > $1 ORDER BY orders.id LIMIT 500`;

async function main() {
  for (let last = 0; ; ) {
    const { rows } = await pool.query(PAGE, [last]);
    if (rows.length === 0) return;
    console.log(rows.map((order) => `${order.reference} ${order.email}`).join('\n'));
    last = rows.at(-1).id;
  }
}

main().finally(() => pool.end());
