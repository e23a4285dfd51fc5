// A migration: an index for the search by address.
const knex = require('knex')(require('./knexfile'));

async function main() {
  await knex.raw('CREATE INDEX CONCURRENTLY orders_address ON orders (address)');
}

main().finally(() => knex.destroy());
