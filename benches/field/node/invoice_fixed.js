// Makes an invoice for each shipped order.
const knex = require('knex')(require('./knexfile'));

async function main() {
  for (let last = 0; ; ) {
    const orders = await knex('orders').where('status', 'shipped').where('id', '>', last).orderBy('id').limit(500);
    if (orders.length === 0) return;
    const invoices = orders.map(({ id, total_cents, address }) => ({ order_id: id, amount_cents: total_cents, address }));
    await knex('invoices').insert(invoices);
    last = orders.at(-1).id;
  }
}

main().finally(() => knex.destroy());
