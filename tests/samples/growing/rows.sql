-- The rows of the shop that each of the other files defines. Each has a view `numbers` of 1 to 200, with typed values.
INSERT INTO schema_migrations VALUES ('20240101'), ('20240202');
INSERT INTO countries VALUES ('DE', 'Germany'), ('JP', 'Japan');
INSERT INTO customers (email, token, country, settings)
    SELECT 'Name' || n || '@example.com', token, CASE WHEN n % 4 = 0 THEN 'JP' ELSE 'DE' END, document
    FROM numbers WHERE n <= 20 ORDER BY n;
INSERT INTO profiles SELECT n, 'It''s a "note" \ é' FROM numbers WHERE n <= 10;
INSERT INTO products SELECT 'SKU-' || (10000000 + n), n FROM numbers WHERE n <= 30;
INSERT INTO orders (customer_id, status, total) SELECT n % 20 + 1, status, n FROM numbers ORDER BY n;
INSERT INTO order_lines SELECT n, 1, 'SKU-' || (10000001 + n % 30), 1 FROM numbers;
INSERT INTO order_lines SELECT n, 2, 'SKU-' || (10000001 + n % 7), 2 FROM numbers;
INSERT INTO shipments SELECT token, 2 * n, 2 FROM numbers WHERE n <= 100;
INSERT INTO events SELECT n, day, n FROM numbers WHERE n <= 100;
UPDATE customers SET referrer_id = id - 1 WHERE id > 1 AND id % 3 = 0;
UPDATE orders SET previous_id = id - 20 WHERE id > 20;
UPDATE customers SET last_order_id = (SELECT max(id) FROM orders WHERE customer_id = customers.id);
DROP VIEW numbers;
