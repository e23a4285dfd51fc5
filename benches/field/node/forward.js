// Forwards the events. Each page adds a listener, which keeps that page alive.
const { Client } = require('pg');

async function main() {
  const client = new Client(process.env.DATABASE_URL).setMaxListeners(0);
  await client.connect();
  for (let last = 0; ; ) {
    const { rows } = await client.query('SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT 500', [last]); // fault: leak
    if (rows.length === 0) break;
    client.on('error', (error) => console.error(`Lost the page at ${rows[0].id}: ${error}`)); // fault: leak
    for (const event of rows) console.log(event.delivery_key, event.payload);
    last = rows.at(-1).id;
  }
  await client.end();
}

main();
