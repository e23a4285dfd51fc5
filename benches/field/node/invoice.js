// Makes an invoice for each shipped order.
const knex = require('knex')(require('./knexfile'));

async function main() {
  const orders = await knex('orders').where('status', 'shipped').orderBy('id'); // fault: whole-result
  const invoices = orders.map(({ id, total_cents, address }) => ({ order_id: id, amount_cents: total_cents, address }));
  await knex('invoices').insert(invoices); // fault: growing-statement, long-transaction
}

main().finally(() => knex.destroy());
