// Prints the events for the search index.
const mysql = require('mysql2/promise');

async function main() {
  const db = await mysql.createConnection(process.env.DATABASE_URL);
  for (let offset = 0; ; offset += 500) {
    const [events] = await db.query('SELECT * FROM events ORDER BY id LIMIT 500 OFFSET ?', [offset]); // fault: repeated-scan
    if (events.length === 0) break;
    console.log(events.map((event) => `${event.delivery_key}\t${event.payload}`).join('\n'));
  }
  await db.end();
}

main();
