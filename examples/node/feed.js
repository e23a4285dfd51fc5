// Prints the catalog as JSON lines, a page at a time.
const { pipeline } = require('node:stream/promises');
const knex = require('knex')(require('./knexfile'));

const PAGE = 500;

/** @returns {AsyncGenerator<string>} */
async function* pages() {
  for (let offset = 0; ; offset += PAGE) {
    const products = await knex('products')
      .join('categories', 'categories.id', 'products.category_id')
      .select('sku', 'title', 'price', 'attributes', 'categories.name as category')
      .orderBy('products.id')
      .limit(PAGE)
      .offset(offset);
    if (products.length === 0) return;
    yield products.map((product) => `${JSON.stringify(product)}\n`).join('');
  }
}

pipeline(pages, process.stdout).finally(() => knex.destroy());
