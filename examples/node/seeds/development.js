const CATEGORIES = ['Kettles', 'Mugs', 'Teapots', 'Trays'];
const COLOURS = ['black', 'blue', 'green', 'red', 'white'];

/** @param {import('knex').Knex} knex */
exports.seed = async (knex) => {
  const categories = await knex('categories').insert(CATEGORIES.map((name) => ({ name })), ['id']);
  const products = Array.from({ length: 400 }, (_, n) => ({
    category_id: categories[n % categories.length].id,
    sku: `SKU-${1000 + n}`,
    title: `Model ${n + 1}, ${COLOURS[n % COLOURS.length]}`,
    price: 5 + ((n * 7919) % 9000) / 100,
    attributes: { colour: COLOURS[n % COLOURS.length], grams: 200 + ((n * 37) % 900) },
  }));
  await knex('products').insert(products);
};
