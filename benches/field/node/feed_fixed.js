// Prints the orders as JSON lines.
const knex = require('knex')(require('./knexfile'));

async function main() {
  for (let last = 0; ; ) {
    const orders = await knex('orders').where('id', '>', last).orderBy('id').limit(500);
    if (orders.length === 0) return;
    for (const order of orders) console.log(JSON.stringify(order));
    last = orders.at(-1).id;
  }
}

main().finally(() => knex.destroy());
