// Forwards the events, with one listener for all the pages.
const { Client } = require('pg');

async function main() {
  const client = new Client(process.env.DATABASE_URL);
  let last = 0;
  client.on('error', (error) => console.error(`Lost the page after ${last}: ${error}`));
  await client.connect();
  for (;;) {
    const { rows } = await client.query('SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT 500', [last]);
    if (rows.length === 0) break;
    for (const event of rows) console.log(event.delivery_key, event.payload);
    last = rows.at(-1).id;
  }
  await client.end();
}

main();
