// Prints the events for the search index.
const mysql = require('mysql2/promise');

async function main() {
  const db = await mysql.createConnection(process.env.DATABASE_URL);
  for (let last = 0; ; ) {
    const [events] = await db.query('SELECT * FROM events WHERE id > ? ORDER BY id LIMIT 500', [last]);
    if (events.length === 0) break;
    console.log(events.map((event) => `${event.delivery_key}\t${event.payload}`).join('\n'));
    last = events.at(-1).id;
  }
  await db.end();
}

main();
