// Prints each event's amount, and counts the deliveries.
const mysql = require('mysql2/promise');

async function main() {
  const db = await mysql.createConnection(process.env.DATABASE_URL);
  /** @type {Map<string, object>} */
  const delivered = new Map();
  for (let last = 0; ; ) {
    const [events] = await db.query('SELECT * FROM events WHERE id > ? ORDER BY id LIMIT 500', [last]);
    if (events.length === 0) break;
    for (const event of events) {
      console.log(event.delivery_key, JSON.parse(event.payload).amount);
      delivered.set(event.delivery_key, event); // fault: leak
    }
    last = events.at(-1).id;
  }
  console.log(`Delivered ${delivered.size} events`);
  await db.end();
}

main();
