// A migration: an index for the search by address.
const knex = require('knex')(require('./knexfile'));

async function main() {
  await knex.schema.alterTable('orders', (table) => table.index(['address'], 'orders_address')); // fault: table-lock
}

main().finally(() => knex.destroy());
