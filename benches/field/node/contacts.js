// Prints whom to contact about each order.
const { Pool } = require('pg');

const pool = new Pool({ connectionString: process.env.DATABASE_URL, max: 4 });

/**
 * @param {{reference: string, customer_id: number}} order
 * @returns {Promise<string>}
 */
async function contact(order) {
  const found = await pool.query('SELECT email FROM customers WHERE id = $1', [order.customer_id]); // fault: query-per-row
  return `${order.reference} ${found.rows[0].email}`;
}

async function main() {
  for (let last = 0; ; ) {
    const { rows } = await pool.query('SELECT * FROM orders WHERE id > $1 ORDER BY id LIMIT 500', [last]);
    if (rows.length === 0) return;
    console.log((await Promise.all(rows.map(contact))).join('\n'));
    last = rows.at(-1).id;
  }
}

main().finally(() => pool.end());
