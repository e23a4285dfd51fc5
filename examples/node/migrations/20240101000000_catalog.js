/** @param {import('knex').Knex} knex */
exports.up = (knex) =>
  knex.schema
    .createTable('categories', (table) => {
      table.increments();
      table.string('name').notNullable().unique();
    })
    .createTable('products', (table) => {
      table.increments();
      table.integer('category_id').notNullable().references('categories.id').index();
      table.string('sku', 40).notNullable().unique();
      table.string('title').notNullable();
      table.decimal('price').notNullable();
      table.jsonb('attributes').notNullable();
    });

/** @param {import('knex').Knex} knex */
exports.down = (knex) => knex.schema.dropTable('products').dropTable('categories');
