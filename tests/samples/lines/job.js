// Two kinds of call wait in one pool's queue, and one loop keeps what an earlier line made.
const { Pool } = require('pg');

const pool = new Pool({ connectionString: process.env.DATABASE_URL, max: 2 });
const other = () => pool.query('SELECT 1 AS other');
const lookUp = (person) => pool.query('SELECT id FROM people WHERE id = $1', [person]); // sends

async function main() {
  await Promise.all(Array.from({ length: 120 }, (_, person) => (person % 2 ? lookUp(person) : other())));
  const texts = [];
  for (let last = 0; ; ) {
    const { rows } = await pool.query('SELECT * FROM people WHERE id > $1 ORDER BY id LIMIT 2000', [last]);
    if (rows.length === 0) break;
    for (const row of rows) {
      const text = JSON.stringify(Array(4).fill(row));
      texts.push(text); // keeps
    }
    last = rows.at(-1).id;
  }
  console.log(texts.length, globalThis.ownHook);
}

main().finally(() => pool.end());
