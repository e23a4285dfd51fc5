/** @type {import('knex').Knex.Config} */
module.exports = {
  client: 'pg',
  connection: process.env.DATABASE_URL || 'postgres://localhost/catalog_dev',
};
