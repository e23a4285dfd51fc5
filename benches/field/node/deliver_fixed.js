// Prints each event's amount, and counts the deliveries.
const mysql = require('mysql2/promise');

async function main() {
  const db = await mysql.createConnection(process.env.DATABASE_URL);
  let delivered = 0;
  for (let last = 0; ; ) {
    const [events] = await db.query('SELECT * FROM events WHERE id > ? ORDER BY id LIMIT 500', [last]);
    if (events.length === 0) break;
    for (const event of events) {
      console.log(event.delivery_key, JSON.parse(event.payload).amount);
      delivered += 1;
    }
    last = events.at(-1).id;
  }
  console.log(`Delivered ${delivered} events`);
  await db.end();
}

main();
