// Prints the orders as JSON lines.
const knex = require('knex')(require('./knexfile'));

async function main() {
  const orders = await knex('orders').orderBy('id'); // fault: whole-result
  for (const order of orders) console.log(JSON.stringify(order));
}

main().finally(() => knex.destroy());
