const url = process.env.DATABASE_URL;

/** @type {import('knex').Knex.Config} */
module.exports = { client: url.startsWith('mysql') ? 'mysql2' : 'pg', connection: url };
